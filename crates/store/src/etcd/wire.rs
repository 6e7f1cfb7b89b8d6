//! The part of etcd's v3 API that the store uses: <https://etcd.io/docs/v3.4/learning/api/>.
//!
//! Keys are bytes to etcd, and text here. A field that is the only member of its `oneof` in use is
//! declared as optional, which is the same on the wire.

use prost::Message;

/// A request, with where it goes and what comes back.
pub trait Call: Message + Clone + 'static {
    type Reply: Message + Default + 'static;
    const PATH: &str;
    /// Whether it may be sent again when nobody knows what became of it.
    const REPEATABLE: bool = true;
}

#[derive(Clone, Message)]
pub struct Header {
    #[prost(uint64, tag = "3")]
    pub revision: u64,
}

#[derive(Clone, Message)]
pub struct KeyValue {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(uint64, tag = "2")]
    pub create_revision: u64,
    #[prost(uint64, tag = "3")]
    pub mod_revision: u64,
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct Range {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub range_end: String,
    #[prost(uint64, tag = "3")]
    pub limit: u64,
    /// Zero is the latest.
    #[prost(uint64, tag = "4")]
    pub revision: u64,
}

#[derive(Message)]
pub struct RangeReply {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, repeated, tag = "2")]
    pub kvs: Vec<KeyValue>,
    #[prost(bool, tag = "3")]
    pub more: bool,
}

impl Call for Range {
    type Reply = RangeReply;
    const PATH: &str = "/etcdserverpb.KV/Range";
}

#[derive(Clone, Message)]
pub struct Txn {
    #[prost(message, repeated, tag = "1")]
    pub compare: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    pub success: Vec<Operation>,
}

#[derive(Clone, Message)]
pub struct Compare {
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(string, tag = "3")]
    key: String,
    #[prost(uint64, optional, tag = "6")]
    mod_revision: Option<u64>,
}

impl Compare {
    /// A key that does not exist was last written at revision zero.
    pub fn last_written(key: String, revision: u64) -> Self {
        const MOD: i32 = 2;
        Self { target: MOD, key, mod_revision: Some(revision) }
    }
}

#[derive(Clone, Message)]
pub struct Operation {
    #[prost(message, optional, tag = "2")]
    put: Option<Put>,
    #[prost(message, optional, tag = "3")]
    delete: Option<Delete>,
}

impl Operation {
    pub fn put(key: String, value: Vec<u8>, lease: Option<i64>) -> Self {
        Self { put: Some(Put { key, value, lease }), delete: None }
    }

    pub fn delete(key: String) -> Self {
        Self { put: None, delete: Some(Delete { key }) }
    }
}

#[derive(Clone, Message)]
struct Put {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
    #[prost(int64, optional, tag = "3")]
    lease: Option<i64>,
}

#[derive(Clone, Message)]
struct Delete {
    #[prost(string, tag = "1")]
    key: String,
}

#[derive(Message)]
pub struct TxnReply {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(bool, tag = "2")]
    pub succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    outcomes: Vec<Outcome>,
}

impl TxnReply {
    pub fn changed_anything(&self) -> bool {
        self.outcomes.iter().any(|outcome| outcome.delete.as_ref().is_none_or(|it| it.deleted > 0))
    }
}

#[derive(Message)]
struct Outcome {
    #[prost(message, optional, tag = "3")]
    delete: Option<Deleted>,
}

#[derive(Message)]
struct Deleted {
    #[prost(uint64, tag = "2")]
    deleted: u64,
}

impl Call for Txn {
    type Reply = TxnReply;
    const PATH: &str = "/etcdserverpb.KV/Txn";
    const REPEATABLE: bool = false;
}

#[derive(Clone, Message)]
pub struct Watch {
    #[prost(message, required, tag = "1")]
    pub create: WatchedRange,
}

#[derive(Clone, Message)]
pub struct WatchedRange {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub range_end: String,
    #[prost(uint64, tag = "3")]
    pub start_revision: u64,
}

#[derive(Message)]
pub struct WatchReply {
    #[prost(bool, tag = "4")]
    pub canceled: bool,
    #[prost(uint64, tag = "5")]
    pub compact_revision: u64,
    #[prost(string, tag = "6")]
    pub cancel_reason: String,
    /// Of one or more whole revisions, in order.
    #[prost(message, repeated, tag = "11")]
    pub events: Vec<Event>,
}

#[derive(Message)]
pub struct Event {
    /// An enum of two: put, then delete.
    #[prost(bool, tag = "1")]
    pub deleted: bool,
    #[prost(message, required, tag = "2")]
    pub kv: KeyValue,
}

impl Call for Watch {
    type Reply = WatchReply;
    const PATH: &str = "/etcdserverpb.Watch/Watch";
}

#[derive(Clone, Message)]
pub struct Grant {
    #[prost(int64, tag = "1")]
    pub ttl: i64,
}

#[derive(Message)]
pub struct LeaseReply {
    #[prost(int64, tag = "2")]
    pub id: i64,
    /// In seconds. Not positive if the lease has expired.
    #[prost(int64, tag = "3")]
    pub ttl: i64,
}

impl Call for Grant {
    type Reply = LeaseReply;
    const PATH: &str = "/etcdserverpb.Lease/LeaseGrant";
}

#[derive(Clone, Message)]
pub struct Renew {
    #[prost(int64, tag = "1")]
    pub id: i64,
}

impl Call for Renew {
    type Reply = LeaseReply;
    const PATH: &str = "/etcdserverpb.Lease/LeaseKeepAlive";
}

#[derive(Clone, Message)]
pub struct Revoke {
    #[prost(int64, tag = "1")]
    pub id: i64,
}

impl Call for Revoke {
    type Reply = ();
    const PATH: &str = "/etcdserverpb.Lease/LeaseRevoke";
}

#[derive(Clone, Message)]
pub struct Authenticate {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub password: String,
}

#[derive(Message)]
pub struct AuthenticateReply {
    #[prost(string, tag = "2")]
    pub token: String,
}

impl Call for Authenticate {
    type Reply = AuthenticateReply;
    const PATH: &str = "/etcdserverpb.Auth/Authenticate";
}
