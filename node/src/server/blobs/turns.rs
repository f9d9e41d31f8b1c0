//! Lets one task at a time work on a path, and holds up no other path.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Default)]
pub struct Turns(parking_lot::Mutex<HashMap<PathBuf, Weak<Mutex<()>>>>);

impl Turns {
    pub async fn take(&self, path: &Path) -> OwnedMutexGuard<()> {
        self.lock_of(path).lock_owned().await
    }

    fn lock_of(&self, path: &Path) -> Arc<Mutex<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(path).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(path.to_owned(), Arc::downgrade(&lock));
        lock
    }
}
