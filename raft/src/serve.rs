//! Answers other replicas.

use std::path::Path;

use gale_wire::frame::{self, FrameError};
use gale_wire::tls::Stream;
use openraft::raft::{SnapshotResponse, StreamAppendResult};
use serde::Serialize;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::link::IDLE_LIMIT;
use crate::protocol::{Call, Rejection, Request};
use crate::replica::Core;
use crate::store::{Image, record};
use crate::types::{Types, Vote};

impl Core {
    /// Runs until the connection ends or falls idle.
    pub(crate) async fn serve(&self, stream: &mut Stream) -> Result<(), FrameError> {
        while let Ok(request) = timeout(IDLE_LIMIT, frame::read(stream)).await {
            match request? {
                Request::Anyone { asker, step } => reply(stream, self.respond(asker, step).await).await?,
                Request::Member { cluster, id, from, call } => match self.check_addressee(cluster, id, from).await {
                    Ok(()) => self.answer(stream, call).await?,
                    Err(rejection) => {
                        let bytes_follow = matches!(call, Call::Snapshot { .. });
                        frame::write(stream, &Err::<(), _>(rejection)).await?;
                        if bytes_follow {
                            break;
                        }
                    }
                },
            }
        }
        Ok(())
    }

    async fn check_addressee(&self, cluster: u64, id: u64, from: String) -> Result<(), Rejection> {
        if id != self.own.id {
            if self.identity.cluster() != Some(cluster) {
                *self.foreign_caller.lock() = Some(from);
            }
            return Err(Rejection::OtherNode);
        }
        // Ids are random, so a cluster that knows this one has made it a member.
        let belongs = self.identity.adopt(cluster).await.map_err(Rejection::failed)?;
        if belongs { Ok(()) } else { Err(Rejection::OtherCluster) }
    }

    async fn answer(&self, stream: &mut Stream, call: Call) -> Result<(), FrameError> {
        match call {
            Call::Append(request) => {
                let result = self.raft.append_entries(request).await;
                reply::<StreamAppendResult<Types>>(stream, result.map(|result| result.map_err(Into::into))).await
            }
            Call::Vote(request) => reply(stream, self.raft.vote(request).await).await,
            Call::PreVote(request) => reply(stream, self.raft.pre_vote(request).await).await,
            Call::Snapshot { vote, bytes } => {
                let mut image = Vec::new();
                let mut tail = (&mut *stream).take(bytes.min(record::MAX_BYTES as u64));
                timeout(IDLE_LIMIT, tail.read_to_end(&mut image)).await.map_err(std::io::Error::from)??;
                frame::write(stream, &self.install(vote, image).await).await
            }
            Call::ReadIndex => frame::write(stream, &self.read_index().await).await,
            Call::Write(command) => frame::write(stream, &self.propose(command).await).await,
            Call::Admit(peer) => frame::write(stream, &self.admit(&peer).await).await,
            Call::TransferLeader(request) => reply(stream, self.raft.handle_transfer_leader(request).await).await,
            Call::Change(change) => frame::write(stream, &self.make(change).await).await,
        }
    }

    async fn install(&self, vote: Vote, bytes: Vec<u8>) -> Result<SnapshotResponse<Types>, Rejection> {
        let image: Image = record::unseal(&bytes, Path::new("the leader's snapshot")).map_err(Rejection::failed)?;
        self.raft.install_full_snapshot(vote, image.into()).await.map_err(Rejection::failed)
    }
}

async fn reply<T: Serialize>(stream: &mut Stream, result: Result<T, impl ToString>) -> Result<(), FrameError> {
    frame::write(stream, &result.map_err(Rejection::failed)).await
}
