//! The top keys that a topology's page shows. However many people watch, a bolt is asked only now and then.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use gale_raft::state::TopologyRecord;
use gale_wire::api::StateReply;
use gale_wire::request::{QUERY_LIMIT, Query, Select};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::read;
use crate::server::Node;

const KEYS_SHOWN: u32 = 10;
const BOLTS_SHOWN: usize = 4;
/// A page goes on with what was known before after this long.
const PATIENCE: Duration = Duration::from_millis(300);
/// A little under the period at which pages refresh.
const SHORTEST_PAUSE: Duration = Duration::from_millis(800);
/// A bolt is left alone for this many times as long as it took to answer.
const PAUSE_FACTOR: u32 = 100;

/// By topology id and bolt id.
pub type Cache = Mutex<HashMap<(String, String), Known>>;

pub struct Known {
    reply: Option<StateReply>,
    ask_again_at: Instant,
}

/// The highest counts of a topology's `count` bolts, as far as they are known.
pub async fn top_keys(node: &Arc<Node>, id: &str) -> Vec<StateReply> {
    let state = node.state();
    node.requests.top_keys.lock().retain(|(id, _), _| state.topologies.contains_key(id));
    let Some(record) = state.topologies.get(id).filter(|record| record.status.wants_workers()) else {
        return Vec::new();
    };
    let counters = record.topology().components.iter().filter(|bolt| bolt.type_name.as_deref() == Some("count"));
    let tops = join_all(counters.take(BOLTS_SHOWN).map(|bolt| top_of(node, record, &bolt.id))).await;
    tops.into_iter().flatten().collect()
}

async fn top_of(node: &Arc<Node>, record: &Arc<TopologyRecord>, bolt: &str) -> Option<StateReply> {
    let (cache, key) = (&node.requests.top_keys, (record.id.clone(), bolt.to_owned()));
    if claim_turn(cache, &key) {
        drop(timeout(PATIENCE, tokio::spawn(refresh(node.clone(), record.clone(), key.clone()))).await);
    }
    cache.lock().get(&key)?.reply.clone()
}

fn claim_turn(cache: &Cache, key: &(String, String)) -> bool {
    let (mut cache, now) = (cache.lock(), Instant::now());
    let known = cache.entry(key.clone()).or_insert(Known { reply: None, ask_again_at: now });
    let is_due = known.ask_again_at <= now;
    if is_due {
        known.ask_again_at = now + 2 * QUERY_LIMIT;
    }
    is_due
}

async fn refresh(node: Arc<Node>, record: Arc<TopologyRecord>, key: (String, String)) {
    let query = Query { component: key.1.clone(), state: None, select: Select::Top { count: KEYS_SHOWN, by: None } };
    let began = Instant::now();
    let (reply, pause) = match read(&node, &record, &query).await {
        Ok((reply, busy)) => (Some(reply), busy.saturating_mul(PAUSE_FACTOR)),
        Err(_) => (None, 4 * began.elapsed()),
    };
    let ask_again_at = began + pause.clamp(SHORTEST_PAUSE, PAUSE_FACTOR * QUERY_LIMIT);
    node.requests.top_keys.lock().insert(key, Known { reply, ask_again_at });
}
