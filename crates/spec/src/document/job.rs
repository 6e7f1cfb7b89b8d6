use kafila_model::TextMap;
use serde_json::Value;

use super::{Group, Migrate, Reschedule, Update};
use crate::schema::blocks;

blocks! {
    /// A job as it is submitted and read back.
    Document {
        region: Option<String> = "Region",
        namespace: Option<String> = "Namespace",
        id: Option<String> = "ID".or_label(),
        name: Option<String> = "Name".or_label(),
        kind: Option<String> = "Type".hcl("type"),
        priority: Option<i64> = "Priority",
        all_at_once: Option<bool> = "AllAtOnce",
        datacenters: Vec<String> = "Datacenters",
        node_pool: Option<String> = "NodePool",
        constraints: Vec<Constraint> = "Constraints".hcl("constraint"),
        affinities: Vec<Affinity> = "Affinities".hcl("affinity"),
        groups: Vec<Group> = "TaskGroups".hcl("group"),
        update: Option<Update> = "Update",
        multiregion: Option<Multiregion> = "Multiregion",
        spreads: Vec<Spread> = "Spreads".hcl("spread"),
        periodic: Option<Periodic> = "Periodic",
        parameterized: Option<Parameterized> = "ParameterizedJob",
        reschedule: Option<Reschedule> = "Reschedule",
        migrate: Option<Migrate> = "Migrate",
        meta: TextMap = "Meta",
        ui: Option<Ui> = "UI",
        stop: Option<bool> = "Stop".json_only(),
        parent_id: Option<String> = "ParentID".json_only(),
        dispatched: bool = "Dispatched".json_only(),
        dispatch_token: Option<String> = "DispatchIdempotencyToken".json_only(),
        payload: Option<String> = "Payload".json_only(),
        consul_namespace: Option<String> = "ConsulNamespace".json_only(),
        vault_namespace: Option<String> = "VaultNamespace".json_only(),
        nomad_token_id: Option<String> = "NomadTokenID".json_only(),
        status: Option<String> = "Status".json_only(),
        status_description: Option<String> = "StatusDescription".json_only(),
        stable: Option<bool> = "Stable".json_only(),
        version: Option<u64> = "Version".json_only(),
        submit_time: Option<i64> = "SubmitTime".json_only(),
        create_index: Option<u64> = "CreateIndex".json_only(),
        modify_index: Option<u64> = "ModifyIndex".json_only(),
        job_modify_index: Option<u64> = "JobModifyIndex".json_only(),
        version_tag: Value = "VersionTag".json_only(),
    }

    Constraint {
        attribute: String = "LTarget",
        value: String = "RTarget",
        operator: String = "Operand".operator().preset("="),
    }

    Affinity {
        attribute: String = "LTarget",
        value: String = "RTarget",
        operator: String = "Operand".operator().preset("="),
        weight: Option<i64> = "Weight",
    }

    Spread {
        attribute: String = "Attribute",
        weight: Option<i64> = "Weight",
        targets: Vec<SpreadTarget> = "SpreadTarget".hcl("target"),
    }

    SpreadTarget {
        value: String = "Value".or_label(),
        percent: i64 = "Percent",
    }

    Multiregion {
        strategy: Option<RegionStrategy> = "Strategy",
        regions: Vec<Region> = "Regions".hcl("region"),
    }

    RegionStrategy {
        max_parallel: Option<i64> = "MaxParallel",
        on_failure: Option<String> = "OnFailure",
    }

    Region {
        name: String = "Name".label(),
        count: Option<i64> = "Count",
        datacenters: Vec<String> = "Datacenters",
        node_pool: String = "NodePool",
        meta: TextMap = "Meta",
    }

    Periodic {
        enabled: Option<bool> = "Enabled",
        cron: Option<String> = "Spec",
        crons: Vec<String> = "Specs",
        spec_type: Option<String> = "SpecType".json_only(),
        prohibit_overlap: Option<bool> = "ProhibitOverlap",
        time_zone: Option<String> = "TimeZone",
    }

    Parameterized {
        payload: String = "Payload",
        meta_required: Vec<String> = "MetaRequired",
        meta_optional: Vec<String> = "MetaOptional",
    }

    Ui {
        description: String = "Description",
        links: Vec<Link> = "Links".hcl("link"),
    }

    Link {
        label: String = "Label",
        url: String = "URL",
    }
}

/// What the server knows of a job beyond what was submitted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerFields {
    pub version: u64,
    pub stop: bool,
    pub stable: bool,
    pub status: String,
    /// Nanoseconds since 1970.
    pub submit_time: i64,
    pub create_index: u64,
    pub modify_index: u64,
    pub job_modify_index: u64,
}

impl Document {
    pub fn stamp(&mut self, fields: ServerFields) {
        self.version = Some(fields.version);
        self.stop = Some(fields.stop);
        self.stable = Some(fields.stable);
        self.status = Some(fields.status);
        self.status_description = Some(String::new());
        self.submit_time = Some(fields.submit_time);
        self.create_index = Some(fields.create_index);
        self.modify_index = Some(fields.modify_index);
        self.job_modify_index = Some(fields.job_modify_index);
        self.nomad_token_id = Some(String::new());
        self.version_tag = Value::Null;
    }
}
