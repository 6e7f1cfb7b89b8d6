//! Sends a request to an instance, and again only when the app cannot be harmed by it: the request
//! never left, or it is idempotent and has no body.

use http::{Request, Response};
use hyper::body::Body as _;

use super::{Dialect, body::Body};
use crate::balancer::{Balancer, Failure};

pub(super) async fn forward(
    balancer: &Balancer,
    dialect: Dialect,
    mut request: Request<Body>,
) -> Result<Response<Body>, Failure> {
    let mut attempts = balancer.attempts();
    while let Some(peer) = attempts.next_peer() {
        let pooled = peer.pool.find(dialect);
        let reused = pooled.is_some();
        let lease = match pooled {
            Some(lease) => Ok(lease),
            None => peer.pool.dial(&peer, dialect).await,
        };
        let mut lease = match lease {
            Ok(lease) => lease,
            Err(fault) => {
                attempts.dial_failed(peer, fault);
                continue;
            }
        };
        let copy = copy_if_repeatable(&request);
        let mut failure = match lease.send(request).await {
            Ok(response) => {
                peer.served();
                let mut response = response.map(Body::streamed);
                response.body_mut().lease = Some(lease);
                return Ok(response);
            }
            Err(failure) => failure,
        };
        let unsent = failure.take_message();
        let error = failure.into_error();
        if unsent.is_some() {
            lease.discard();
        }
        if reused && unsent.is_some() {
            // The app had closed a pooled connection, as it may. The pool is one shorter for it.
        } else if error.is_user() || (reused && copy.is_some()) {
            // The client broke off, or the app may have closed as the request was on its way.
            attempts.count(Failure::Exchange(error));
        } else {
            attempts.exchange_broke(peer, error);
        }
        match unsent.or(copy) {
            Some(again) => request = again,
            None => break,
        }
    }
    Err(attempts.give_up())
}

fn copy_if_repeatable(request: &Request<Body>) -> Option<Request<Body>> {
    (request.method().is_idempotent() && request.body().is_end_stream()).then(|| {
        let mut copy = Request::new(Body::default());
        *copy.method_mut() = request.method().clone();
        *copy.uri_mut() = request.uri().clone();
        *copy.version_mut() = request.version();
        *copy.headers_mut() = request.headers().clone();
        copy
    })
}
