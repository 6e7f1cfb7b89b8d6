//! Sends each call to the member in use, and moves to the next when that one fails.

use std::time::Duration;

use futures_util::{Stream, StreamExt};
use tokio::{sync::watch, time::timeout};
use tonic::Streaming;

use super::{
    fault::{Fault, Kind},
    member::Member,
    wire::Call,
};

/// For a connection, and again for a reply. A sound member answers in milliseconds, and an
/// election takes at most two seconds.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Client {
    members: Vec<Member>,
    in_use: watch::Sender<usize>,
}

struct Answer<R> {
    member: usize,
    first: R,
    rest: Streaming<R>,
}

impl Client {
    pub fn new(members: Vec<Member>) -> Self {
        Self { members, in_use: watch::Sender::new(0) }
    }

    pub async fn call<C: Call>(&self, call: C) -> Result<C::Reply, Fault> {
        self.call_within(PATIENCE, call).await
    }

    /// As [`Self::call`], giving up on each member after `patience`.
    pub async fn call_within<C: Call>(
        &self,
        patience: Duration,
        call: C,
    ) -> Result<C::Reply, Fault> {
        let mut answer = self.ask_any(patience, &call).await?;
        // Reads the trailers: to drop a stream before its end is to reset it.
        timeout(patience, answer.rest.message()).await.ok();
        Ok(answer.first)
    }

    /// The first reply and the later ones. These also end when another call finds that their
    /// member has failed, which is sooner than pings would.
    pub async fn subscribe<C: Call>(
        &self,
        call: C,
    ) -> Result<(C::Reply, impl Stream<Item = Result<C::Reply, Fault>> + use<C>), Fault> {
        let Answer { member, first, rest } = self.ask_any(PATIENCE, &call).await?;
        let in_use = self.in_use.clone();
        let left = async move { in_use.subscribe().wait_for(|&now| now != member).await.is_ok() };
        let address = self.members[member].address.clone();
        let rest = rest.map(move |reply| reply.map_err(|status| Fault::from(status).at(&address)));
        Ok((first, rest.take_until(left)))
    }

    async fn ask_any<C: Call>(
        &self,
        patience: Duration,
        call: &C,
    ) -> Result<Answer<C::Reply>, Fault> {
        let mut faults = Vec::new();
        let start = *self.in_use.borrow();
        for index in (start..self.members.len()).chain(0..start) {
            let member = &self.members[index];
            let mut outcome = ask(member, patience, call).await;
            if outcome.as_ref().is_err_and(|fault| fault.kind == Kind::StaleToken) {
                member.forget_connection();
                outcome = ask(member, patience, call).await;
            }
            let fault = match outcome {
                Ok((first, rest)) => return Ok(Answer { member: index, first, rest }),
                Err(fault) => fault.at(&member.address),
            };
            if fault.kind == Kind::Refused {
                return Err(fault);
            }
            self.leave(index);
            if fault.kind == Kind::Unanswered && !C::REPEATABLE {
                return Err(fault);
            }
            faults.push(fault.to_string());
        }
        Err(Fault::new(Kind::Unavailable, faults.join("; ")))
    }

    fn leave(&self, failed: usize) {
        self.members[failed].forget_connection();
        self.in_use.send_modify(|in_use| {
            if *in_use == failed {
                *in_use = (failed + 1) % self.members.len();
            }
        });
    }
}

async fn ask<C: Call>(
    member: &Member,
    patience: Duration,
    call: &C,
) -> Result<(C::Reply, Streaming<C::Reply>), Fault> {
    let late = |_| Fault::new(Kind::Unanswered, format_args!("no answer in {patience:.1?}"));
    let connection = timeout(patience, member.connect()).await.map_err(late).flatten();
    let connection = connection.map_err(Fault::before_sending)?;
    timeout(patience, connection.call(call)).await.map_err(late)?
}
