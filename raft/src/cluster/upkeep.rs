//! What a leader does about its members unasked.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::ChangeMembers;
use tokio::time::{sleep, timeout};

use super::admission::ADMIT_LIMIT;
use crate::FatalError;
use crate::protocol::Rejection;
use crate::replica::Core;
use crate::state::RosterCommand;
use crate::status::peers;

const INTERVAL: Duration = Duration::from_millis(100);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

impl Core {
    /// Runs for as long as the replica does.
    pub(crate) async fn keep_up(&self) -> Result<(), FatalError> {
        loop {
            let is_well =
                !self.current_status().leading || matches!(timeout(ADMIT_LIMIT, self.tend()).await, Ok(Ok(())));
            sleep(if is_well { INTERVAL } else { PAUSE_AFTER_FAILURE }).await;
        }
    }

    async fn tend(&self) -> Result<(), Rejection> {
        let Ok(_one_at_a_time) = self.admitting.try_lock() else { return Ok(()) };
        self.tidy_members().await?;
        let state = self.state();
        let common = state.common_format(self.current_status().members.iter().map(|peer| peer.id));
        if common > state.log_format() {
            self.propose(RosterCommand::RaiseFormat(common).into()).await?;
        }
        if state.member(self.own.id).is_some_and(|member| state.marks(&member.name).drained) {
            self.hand_over(None).await?;
        }
        Ok(())
    }

    /// Finishes a change of voters that an earlier leader began, and stops sending to removed nodes.
    pub(super) async fn tidy_members(&self) -> Result<(), Rejection> {
        let membership = self.committed_membership();
        if let [_, .., goal] = membership.get_joint_config().as_slice() {
            self.change_members(ChangeMembers::ReplaceAllVoters(goal.clone())).await?;
        }
        let state = self.state();
        let removed: BTreeSet<u64> =
            peers(&membership).iter().filter(|it| !it.voter && state.is_removed(it.id)).map(|it| it.id).collect();
        if !removed.is_empty() {
            self.change_members(ChangeMembers::RemoveNodes(removed)).await?;
        }
        Ok(())
    }
}
