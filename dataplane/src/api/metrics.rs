//! A component's own counters, gauges and timers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gale_wire::report::Metric;
use parking_lot::Mutex;

/// The most metrics that one task reports. Further ones work, but are not shown.
const MOST_METRICS: usize = 1000;

/// A total, from [`Context::counter`](crate::Context::counter). Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<AtomicU64>);

/// A latest reading, from [`Context::gauge`](crate::Context::gauge). Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Gauge(Arc<AtomicU64>);

/// The number and total time of some events, from [`Context::timer`](crate::Context::timer). Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Timer {
    count: Counter,
    nanos: Counter,
}

impl Counter {
    /// Adds to the total.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl Gauge {
    /// Replaces the reading, unless the new one is infinite or not a number.
    #[inline]
    pub fn set(&self, reading: f64) {
        if reading.is_finite() {
            self.0.store(reading.to_bits(), Relaxed);
        }
    }
}

impl Timer {
    /// Records one event.
    pub fn record(&self, took: Duration) {
        self.count.add(1);
        self.nanos.add(took.as_nanos() as u64);
    }

    /// Runs `work` and records how long it took.
    pub fn time<R>(&self, work: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let result = work();
        self.record(start.elapsed());
        result
    }
}

/// One task's metrics. They outlive a rebuilt instance.
#[derive(Default)]
pub(crate) struct Registry {
    pub counters: Named<Counter>,
    pub gauges: Named<Gauge>,
    pub timers: Named<Timer>,
}

#[derive(Default)]
pub(crate) struct Named<T>(Mutex<BTreeMap<String, T>>);

impl<T: Clone + Default> Named<T> {
    pub fn get(&self, name: &str) -> T {
        let mut named = self.0.lock();
        if named.len() < MOST_METRICS && !named.contains_key(name) {
            named.insert(name.to_owned(), T::default());
        }
        named.get(name).cloned().unwrap_or_default()
    }

    fn read_into(&self, readings: &mut BTreeMap<String, Metric>, read: impl Fn(&T) -> Metric) {
        readings.extend(self.0.lock().iter().map(|(name, metric)| (name.clone(), read(metric))));
    }
}

impl Registry {
    pub fn read(&self) -> BTreeMap<String, Metric> {
        let mut readings = BTreeMap::new();
        self.counters.read_into(&mut readings, |counter| Metric::Counter(counter.get()));
        self.gauges.read_into(&mut readings, |gauge| Metric::Gauge(f64::from_bits(gauge.0.load(Relaxed))));
        self.timers
            .read_into(&mut readings, |timer| Metric::Timer { count: timer.count.get(), nanos: timer.nanos.get() });
        readings
    }
}
