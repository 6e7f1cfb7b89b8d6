use imbl::{OrdMap, OrdSet};

/// A persistent map from one key to many members.
#[derive(Clone, Debug)]
pub(super) struct Index<K: Ord + Clone, M: Ord + Clone>(OrdMap<K, OrdSet<M>>);

impl<K: Ord + Clone, M: Ord + Clone> Default for Index<K, M> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<K: Ord + Clone, M: Ord + Clone> Index<K, M> {
    pub fn set(&mut self, key: &K, member: M, present: bool) {
        if present {
            self.0.entry(key.clone()).or_default().insert(member);
        } else if let Some(members) = self.0.get_mut(key) {
            members.remove(&member);
            if members.is_empty() {
                self.0.remove(key);
            }
        }
    }

    pub fn get<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a M> + use<'a, K, M> {
        self.0.get(key).into_iter().flatten()
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }
}
