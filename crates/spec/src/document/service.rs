use std::collections::BTreeMap;

use kafila_model::TextMap;

use super::{Connect, Identity};
use crate::schema::{Nanos, blocks};

blocks! {
    Service {
        name: String = "Name",
        tags: Vec<String> = "Tags",
        canary_tags: Vec<String> = "CanaryTags",
        enable_tag_override: bool = "EnableTagOverride",
        port: String = "PortLabel",
        address_mode: String = "AddressMode",
        address: String = "Address",
        checks: Vec<Check> = "Checks".hcl("check"),
        check_restart: Option<CheckRestart> = "CheckRestart",
        connect: Option<Connect> = "Connect",
        meta: TextMap = "Meta",
        canary_meta: TextMap = "CanaryMeta",
        tagged_addresses: TextMap = "TaggedAddresses",
        task: String = "TaskName",
        on_update: String = "OnUpdate",
        identity: Option<Identity> = "Identity",
        weights: Option<Weights> = "Weights",
        provider: String = "Provider",
        cluster: String = "Cluster",
        kind: String = "Kind",
        namespace: String = "Namespace".json_only(),
    }

    Weights {
        passing: i64 = "Passing",
        warning: i64 = "Warning",
    }

    Check {
        name: String = "Name",
        kind: String = "Type".hcl("type"),
        command: String = "Command",
        args: Vec<String> = "Args",
        path: String = "Path",
        protocol: String = "Protocol",
        port: String = "PortLabel",
        expose: bool = "Expose",
        address_mode: String = "AddressMode",
        advertise: String = "Advertise",
        interval: Nanos = "Interval",
        timeout: Nanos = "Timeout",
        initial_status: String = "InitialStatus",
        notes: String = "Notes",
        tls_server_name: String = "TLSServerName",
        tls_skip_verify: bool = "TLSSkipVerify",
        header: BTreeMap<String, Vec<String>> = "Header",
        method: String = "Method",
        check_restart: Option<CheckRestart> = "CheckRestart",
        grpc_service: String = "GRPCService",
        grpc_use_tls: bool = "GRPCUseTLS",
        task: String = "TaskName",
        success_before_passing: i64 = "SuccessBeforePassing",
        failures_before_critical: i64 = "FailuresBeforeCritical",
        failures_before_warning: i64 = "FailuresBeforeWarning",
        body: String = "Body",
        on_update: String = "OnUpdate",
    }

    CheckRestart {
        limit: i64 = "Limit",
        grace: Option<Nanos> = "Grace",
        ignore_warnings: bool = "IgnoreWarnings",
    }
}
