use kafila_model::TextMap;

use super::{Affinity, Config, Constraint, Consul, Network, Restart, Service};
use crate::schema::{Nanos, blocks};

blocks! {
    Task {
        name: String = "Name".label(),
        driver: String = "Driver",
        user: String = "User",
        lifecycle: Option<Lifecycle> = "Lifecycle",
        config: Config = "Config",
        constraints: Vec<Constraint> = "Constraints".hcl("constraint"),
        affinities: Vec<Affinity> = "Affinities".hcl("affinity"),
        env: TextMap = "Env",
        services: Vec<Service> = "Services".hcl("service"),
        resources: Option<Resources> = "Resources",
        restart: Option<Restart> = "RestartPolicy",
        meta: TextMap = "Meta",
        kill_timeout: Option<Nanos> = "KillTimeout",
        logs: Option<Logs> = "LogConfig",
        artifacts: Vec<Artifact> = "Artifacts".hcl("artifact"),
        vault: Option<Vault> = "Vault",
        consul: Option<Consul> = "Consul",
        templates: Vec<Template> = "Templates".hcl("template"),
        dispatch_payload: Option<DispatchPayload> = "DispatchPayload",
        volume_mounts: Vec<VolumeMount> = "VolumeMounts".hcl("volume_mount"),
        csi_plugin: Option<CsiPlugin> = "CSIPluginConfig",
        leader: bool = "Leader",
        shutdown_delay: Nanos = "ShutdownDelay",
        kill_signal: String = "KillSignal",
        kind: String = "Kind",
        scaling: Vec<TaskScaling> = "ScalingPolicies",
        secrets: Vec<Secret> = "Secrets".hcl("secret"),
        identity: Option<Identity> = "Identity".json_only(),
        identities: Vec<Identity> = "Identities".hcl("identity"),
        actions: Vec<Action> = "Actions".hcl("action"),
        schedule: Option<Schedule> = "Schedule",
    }

    Resources {
        cpu: Option<i64> = "CPU",
        cores: Option<i64> = "Cores",
        memory: Option<i64> = "MemoryMB",
        memory_max: Option<i64> = "MemoryMaxMB",
        disk: Option<i64> = "DiskMB",
        networks: Vec<Network> = "Networks".hcl("network"),
        devices: Vec<Device> = "Devices".hcl("device"),
        numa: Option<Numa> = "NUMA",
        secrets: Option<i64> = "SecretsMB",
        iops: Option<i64> = "IOPS",
    }

    Device {
        name: String = "Name".label(),
        count: Option<i64> = "Count",
        constraints: Vec<Constraint> = "Constraints".hcl("constraint"),
        affinities: Vec<Affinity> = "Affinities".hcl("affinity"),
    }

    Numa {
        affinity: String = "Affinity",
        devices: Vec<String> = "Devices",
    }

    Logs {
        max_files: Option<i64> = "MaxFiles",
        max_file_size: Option<i64> = "MaxFileSizeMB",
        enabled: Option<bool> = "Enabled",
        disabled: Option<bool> = "Disabled",
    }

    Lifecycle {
        hook: String = "Hook",
        sidecar: bool = "Sidecar",
    }

    Artifact {
        source: Option<String> = "GetterSource",
        options: TextMap = "GetterOptions",
        headers: TextMap = "GetterHeaders",
        mode: Option<String> = "GetterMode",
        insecure: Option<bool> = "GetterInsecure",
        destination: Option<String> = "RelativeDest",
        chown: bool = "Chown",
    }

    Vault {
        policies: Vec<String> = "Policies",
        role: String = "Role",
        namespace: Option<String> = "Namespace",
        cluster: String = "Cluster",
        env: Option<bool> = "Env".preset("true"),
        disable_file: Option<bool> = "DisableFile".preset("false"),
        change_mode: Option<String> = "ChangeMode".preset("restart"),
        change_signal: Option<String> = "ChangeSignal",
        allow_token_expiration: Option<bool> = "AllowTokenExpiration",
    }

    Template {
        source: Option<String> = "SourcePath",
        destination: Option<String> = "DestPath",
        data: Option<String> = "EmbeddedTmpl",
        change_mode: Option<String> = "ChangeMode".preset("restart"),
        change_script: Option<ChangeScript> = "ChangeScript",
        change_signal: Option<String> = "ChangeSignal",
        once: Option<bool> = "Once",
        splay: Option<Nanos> = "Splay".preset("5s"),
        perms: Option<String> = "Perms".preset("0644"),
        uid: Option<i64> = "Uid",
        gid: Option<i64> = "Gid",
        left_delimiter: Option<String> = "LeftDelim",
        right_delimiter: Option<String> = "RightDelim",
        env: Option<bool> = "Envvars",
        vault_grace: Option<Nanos> = "VaultGrace",
        wait: Option<Wait> = "Wait",
        error_on_missing_key: Option<bool> = "ErrMissingKey".preset("false"),
    }

    ChangeScript {
        command: Option<String> = "Command",
        args: Vec<String> = "Args",
        timeout: Option<Nanos> = "Timeout".preset("5s"),
        fail_on_error: Option<bool> = "FailOnError".preset("false"),
    }

    Wait {
        min: Option<Nanos> = "Min",
        max: Option<Nanos> = "Max",
    }

    DispatchPayload {
        file: String = "File",
    }

    VolumeMount {
        volume: Option<String> = "Volume",
        destination: Option<String> = "Destination",
        read_only: Option<bool> = "ReadOnly",
        propagation_mode: Option<String> = "PropagationMode",
        selinux_label: Option<String> = "SELinuxLabel",
    }

    CsiPlugin {
        id: String = "ID",
        kind: String = "Type".hcl("type"),
        mount_dir: String = "MountDir",
        stage_publish_base_dir: String = "StagePublishBaseDir",
        health_timeout: Nanos = "HealthTimeout",
    }

    TaskScaling {
        min: Option<i64> = "Min",
        max: Option<i64> = "Max",
        policy: Config = "Policy",
        enabled: Option<bool> = "Enabled",
        kind: String = "Type".label(),
        id: String = "ID".json_only(),
        namespace: String = "Namespace".json_only(),
        target: TextMap = "Target".json_only(),
        create_index: u64 = "CreateIndex".json_only(),
        modify_index: u64 = "ModifyIndex".json_only(),
    }

    Secret {
        name: String = "Name".label(),
        provider: String = "Provider",
        path: String = "Path",
        config: Config = "Config",
        env: TextMap = "Env",
    }

    Identity {
        name: String = "Name",
        aud: Vec<String> = "Audience",
        change_mode: String = "ChangeMode",
        change_signal: String = "ChangeSignal",
        env: bool = "Env",
        file: bool = "File",
        filepath: String = "Filepath",
        service_name: String = "ServiceName",
        ttl: Nanos = "TTL",
    }

    Action {
        name: String = "Name".label(),
        command: String = "Command",
        args: Vec<String> = "Args",
    }

    Schedule {
        cron: Option<ScheduleCron> = "Cron",
    }

    ScheduleCron {
        start: String = "Start",
        end: String = "End",
        timezone: String = "Timezone",
    }
}
