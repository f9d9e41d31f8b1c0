//! Tuples, queues, executors, acking and the worker.
