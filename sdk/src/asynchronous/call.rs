//! One call of an async bolt, from its held input to its outcome.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use gale_dataplane::catch_panic;

use super::{AsyncBolt, AsyncOutput, Emit};
use crate::{Error, Held, Result};

pub(super) struct Outcome {
    pub input: Held,
    pub emits: Result<Vec<Emit>>,
}

pub(super) async fn call<B: AsyncBolt>(bolt: Rc<B>, input: Held, limit: Duration) -> Outcome {
    let mut out = AsyncOutput { emits: Vec::new(), fault: None };
    let result = guarded(async {
        let timed = tokio::time::timeout(limit, bolt.execute(&input.tuple(), &mut out)).await;
        timed.unwrap_or_else(|_| Err(Error::reject(format!("the call took longer than {limit:?}")).without_place()))
    })
    .await;
    let emits = result.and(out.fault.map_or(Ok(out.emits), |fault| Err(Error::reject(fault).without_place())));
    Outcome { input, emits }
}

/// Makes a panic the error of this call, before it can reach the others.
async fn guarded(work: impl Future<Output = Result>) -> Result {
    let mut work = pin!(work);
    poll_fn(|context| catch_panic(|| Ok(work.as_mut().poll(context))).unwrap_or_else(|panic| Poll::Ready(Err(panic))))
        .await
}
