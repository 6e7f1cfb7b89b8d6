use std::collections::BTreeMap;

use kafila_model::TextMap;

use super::{Affinity, Config, Constraint, Service, Spread, Task};
use crate::schema::{Nanos, blocks};

blocks! {
    Group {
        name: Option<String> = "Name".label(),
        count: Option<i64> = "Count",
        constraints: Vec<Constraint> = "Constraints".hcl("constraint"),
        affinities: Vec<Affinity> = "Affinities".hcl("affinity"),
        tasks: Vec<Task> = "Tasks".hcl("task"),
        spreads: Vec<Spread> = "Spreads".hcl("spread"),
        volumes: BTreeMap<String, Volume> = "Volumes".hcl("volume"),
        restart: Option<Restart> = "RestartPolicy",
        disconnect: Option<Disconnect> = "Disconnect",
        reschedule: Option<Reschedule> = "ReschedulePolicy",
        ephemeral_disk: Option<EphemeralDisk> = "EphemeralDisk",
        update: Option<Update> = "Update",
        migrate: Option<Migrate> = "Migrate",
        networks: Vec<Network> = "Networks".hcl("network"),
        meta: TextMap = "Meta",
        services: Vec<Service> = "Services".hcl("service"),
        shutdown_delay: Option<Nanos> = "ShutdownDelay",
        stop_after_client_disconnect: Option<Nanos> = "StopAfterClientDisconnect",
        max_client_disconnect: Option<Nanos> = "MaxClientDisconnect",
        scaling: Option<Scaling> = "Scaling",
        consul: Option<Consul> = "Consul",
        prevent_reschedule_on_lost: Option<bool> = "PreventRescheduleOnLost",
    }

    Update {
        stagger: Option<Nanos> = "Stagger",
        max_parallel: Option<i64> = "MaxParallel",
        health_check: Option<String> = "HealthCheck",
        min_healthy_time: Option<Nanos> = "MinHealthyTime",
        healthy_deadline: Option<Nanos> = "HealthyDeadline",
        progress_deadline: Option<Nanos> = "ProgressDeadline",
        canary: Option<i64> = "Canary",
        auto_revert: Option<bool> = "AutoRevert",
        auto_promote: Option<bool> = "AutoPromote",
    }

    Restart {
        interval: Option<Nanos> = "Interval",
        attempts: Option<i64> = "Attempts",
        delay: Option<Nanos> = "Delay",
        mode: Option<String> = "Mode",
        render_templates: Option<bool> = "RenderTemplates",
    }

    Reschedule {
        attempts: Option<i64> = "Attempts",
        interval: Option<Nanos> = "Interval",
        delay: Option<Nanos> = "Delay",
        delay_function: Option<String> = "DelayFunction",
        max_delay: Option<Nanos> = "MaxDelay",
        unlimited: Option<bool> = "Unlimited",
    }

    Migrate {
        max_parallel: Option<i64> = "MaxParallel",
        health_check: Option<String> = "HealthCheck",
        min_healthy_time: Option<Nanos> = "MinHealthyTime",
        healthy_deadline: Option<Nanos> = "HealthyDeadline",
    }

    Disconnect {
        lost_after: Option<Nanos> = "LostAfter",
        stop_on_client_after: Option<Nanos> = "StopOnClientAfter",
        replace: Option<bool> = "Replace",
        reconcile: Option<String> = "Reconcile",
    }

    EphemeralDisk {
        sticky: Option<bool> = "Sticky",
        migrate: Option<bool> = "Migrate",
        size: Option<i64> = "SizeMB",
    }

    Network {
        mode: String = "Mode",
        device: String = "Device",
        cidr: String = "CIDR",
        ip: String = "IP",
        dns: Option<Dns> = "DNS",
        reserved_ports: Vec<Port> = "ReservedPorts".json_only(),
        dynamic_ports: Vec<Port> = "DynamicPorts".hcl("port"),
        hostname: String = "Hostname",
        mbits: Option<i64> = "MBits",
        cni: Option<Cni> = "CNI",
    }

    Port {
        label: String = "Label".label(),
        fixed: i64 = "Value".hcl("static"),
        to: i64 = "To",
        host_network: String = "HostNetwork",
        ignore_collision: bool = "IgnoreCollision",
    }

    Dns {
        servers: Vec<String> = "Servers",
        searches: Vec<String> = "Searches",
        options: Vec<String> = "Options",
    }

    Cni {
        args: TextMap = "Args",
    }

    Volume {
        name: String = "Name".label(),
        kind: String = "Type".hcl("type"),
        source: String = "Source",
        read_only: bool = "ReadOnly",
        sticky: bool = "Sticky",
        access_mode: String = "AccessMode",
        attachment_mode: String = "AttachmentMode",
        mount_options: Option<MountOptions> = "MountOptions",
        per_alloc: bool = "PerAlloc",
    }

    MountOptions {
        fs_type: String = "FSType",
        mount_flags: Vec<String> = "MountFlags",
    }

    Scaling {
        min: Option<i64> = "Min",
        max: Option<i64> = "Max",
        policy: Config = "Policy",
        enabled: Option<bool> = "Enabled",
        kind: String = "Type".hcl("type").preset("horizontal"),
        id: String = "ID".json_only(),
        namespace: String = "Namespace".json_only(),
        target: TextMap = "Target".json_only(),
        create_index: u64 = "CreateIndex".json_only(),
        modify_index: u64 = "ModifyIndex".json_only(),
    }

    Consul {
        namespace: String = "Namespace",
        cluster: String = "Cluster",
        partition: String = "Partition",
    }
}
