//! openraft's outgoing calls.

use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;

use crate::link::{Dialer, Link, QUICK};
use crate::protocol::Call;
use crate::state::ClusterState;
use crate::store::{Image, record};
use crate::types::{Snapshot, Types, Vote};

/// openraft would allow one heartbeat interval, which a busy machine or a slow disk exceeds without being dead.
const APPEND_LIMIT: Duration = Duration::from_secs(5);

pub(crate) struct Client {
    id: u64,
    link: Link,
}

impl RaftNetworkFactory<Types> for Dialer {
    type Network = Client;

    async fn new_client(&mut self, id: u64, node: &BasicNode) -> Client {
        Client { id, link: self.link(&node.addr) }
    }
}

impl Client {
    async fn call<T: DeserializeOwned>(&mut self, call: Call, limit: Duration) -> Result<T, RPCError<Types>> {
        self.link.call(self.id, call, &[], limit).await.map_err(|error| Unreachable::new(&error).into())
    }
}

type Answer<T> = Result<T, RPCError<Types>>;

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = Arc<ClusterState>;

    async fn append_entries(&mut self, rpc: AppendEntriesRequest<Types>, _: RPCOption) -> Answer<AppendResult<Types>> {
        let limit = if rpc.entries.is_empty() { QUICK } else { APPEND_LIMIT };
        let result: StreamAppendResult<Types> = self.call(Call::Append(rpc), limit).await?;
        Ok(result.map_err(Into::into))
    }

    async fn vote(&mut self, rpc: VoteRequest<Types>, _: RPCOption) -> Answer<VoteResponse<Types>> {
        self.call(Call::Vote(rpc), QUICK).await
    }

    async fn pre_vote(&mut self, rpc: VoteRequest<Types>, _: RPCOption) -> Answer<VoteResponse<Types>> {
        self.call(Call::PreVote(rpc), QUICK).await
    }

    async fn transfer_leader(
        &mut self,
        rpc: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Answer<TransferLeaderResponse<Types>> {
        self.call(Call::TransferLeader(rpc), QUICK).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        option: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let image = Image { meta: snapshot.meta, state: snapshot.snapshot };
        let bytes = record::seal(&image).map_err(|error| Unreachable::new(&error))?;
        let call = Call::Snapshot { vote, bytes: bytes.len() as u64 };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            answer = self.link.call(self.id, call, &bytes, option.soft_ttl()) => {
                Ok(answer.map_err(|error| Unreachable::new(&error))?)
            }
        }
    }
}
