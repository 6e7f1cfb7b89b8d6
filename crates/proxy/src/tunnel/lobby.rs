//! The connections that have yet to prove who they are.
//!
//! A full lobby makes room and never refuses, or idle strangers could lock real callers out. The
//! address with the most connections loses its oldest, so a flood displaces only itself.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    net::IpAddr,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub struct Lobby {
    capacity: usize,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    arrivals: u64,
    count: usize,
    /// In order of arrival. Cancelling one turns it out.
    by_address: HashMap<IpAddr, BTreeMap<u64, CancellationToken>>,
}

struct Place<'a> {
    lobby: &'a Lobby,
    address: IpAddr,
    arrival: u64,
}

impl Lobby {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, waiting: Mutex::default() }
    }

    /// `None` if it was turned out to make room.
    pub async fn host<T>(&self, address: IpAddr, handshake: impl Future<Output = T>) -> Option<T> {
        let turned_out = CancellationToken::new();
        let _place = self.enter(address, turned_out.clone());
        turned_out.run_until_cancelled(handshake).await
    }

    fn enter(&self, address: IpAddr, turned_out: CancellationToken) -> Place<'_> {
        let mut waiting = self.waiting.lock();
        if waiting.count >= self.capacity {
            waiting.make_room();
        }
        let arrival = waiting.arrivals;
        waiting.arrivals += 1;
        waiting.count += 1;
        waiting.by_address.entry(address).or_default().insert(arrival, turned_out);
        Place { lobby: self, address, arrival }
    }
}

impl Waiting {
    fn make_room(&mut self) {
        let oldest_of_each = self.by_address.iter().filter_map(|(address, places)| {
            Some((places.len(), Reverse(*places.keys().next()?), *address))
        });
        if let Some((_, Reverse(arrival), address)) = oldest_of_each.max() {
            self.turn_out(address, arrival);
        }
    }

    fn turn_out(&mut self, address: IpAddr, arrival: u64) {
        let Some(places) = self.by_address.get_mut(&address) else { return };
        if let Some(turned_out) = places.remove(&arrival) {
            turned_out.cancel();
            self.count -= 1;
        }
        if places.is_empty() {
            self.by_address.remove(&address);
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.lobby.waiting.lock().turn_out(self.address, self.arrival);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_displaces_only_itself_and_leaves_nothing_behind() {
        let lobby = Lobby::new(3);
        let tokens = [(); 6].map(|()| CancellationToken::new());
        let enter = |(host, token): (u8, _)| lobby.enter([127, 0, 0, host].into(), token);
        let places: Vec<_> =
            [1, 2, 2, 2, 2, 3].into_iter().zip(tokens.clone()).map(enter).collect();
        assert_eq!(tokens.map(|it| it.is_cancelled()), [false, true, true, true, false, false]);
        drop(places);
        let waiting = lobby.waiting.lock();
        assert_eq!((waiting.count, waiting.by_address.len()), (0, 0));
    }
}
