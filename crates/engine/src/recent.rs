//! Shares one value for each key among its users, and keeps the last few alive after them.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub(crate) struct Recent<K, V> {
    capacity: usize,
    entries: Mutex<Entries<K, V>>,
}

struct Entries<K, V> {
    in_use: HashMap<K, Weak<V>>,
    kept: VecDeque<Arc<V>>,
}

impl<K: Clone + Eq + Hash, V> Recent<K, V> {
    pub(crate) fn keeping(capacity: usize) -> Self {
        Self { capacity, entries: Mutex::new(Entries { in_use: HashMap::new(), kept: VecDeque::new() }) }
    }

    pub(crate) fn get_or_try<E>(&self, key: &K, make: impl FnOnce() -> Result<V, E>) -> Result<Arc<V>, E> {
        let mut entries = self.entries.lock();
        let value = match entries.in_use.get(key).and_then(Weak::upgrade) {
            Some(value) => value,
            None => {
                let value = Arc::new(make()?);
                // Sweeping only when the map is full keeps an insertion cheap on average.
                if entries.in_use.len() == entries.in_use.capacity() {
                    entries.in_use.retain(|_, value| value.strong_count() > 0);
                }
                entries.in_use.insert(key.clone(), Arc::downgrade(&value));
                value
            }
        };
        entries.kept.retain(|other| !Arc::ptr_eq(other, &value));
        entries.kept.push_front(value.clone());
        let evicted = (entries.kept.len() > self.capacity).then(|| entries.kept.pop_back());
        // Dropping a value can be slow, so it happens outside the lock.
        drop(entries);
        drop(evicted);
        Ok(value)
    }

    /// The value if it is in memory. That does not count as a use.
    pub(crate) fn peek(&self, key: &K) -> Option<Arc<V>> {
        self.entries.lock().in_use.get(key)?.upgrade()
    }

    /// Stops keeping the value alive after its users.
    pub(crate) fn release(&self, key: &K) {
        let mut entries = self.entries.lock();
        let Some(value) = entries.in_use.get(key).and_then(Weak::upgrade) else { return };
        entries.kept.retain(|other| !Arc::ptr_eq(other, &value));
        drop(entries);
    }
}
