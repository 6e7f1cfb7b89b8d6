use std::collections::BTreeMap;

use kafila_model::TextMap;

use super::{Config, Identity, Logs, Resources, VolumeMount};
use crate::schema::{Nanos, blocks};

blocks! {
    Connect {
        native: bool = "Native",
        gateway: Option<Gateway> = "Gateway",
        sidecar_service: Option<SidecarService> = "SidecarService",
        sidecar_task: Option<SidecarTask> = "SidecarTask",
    }

    SidecarService {
        tags: Vec<String> = "Tags",
        port: String = "Port",
        proxy: Option<SidecarProxy> = "Proxy",
        disable_default_tcp_check: bool = "DisableDefaultTCPCheck",
        meta: TextMap = "Meta",
    }

    SidecarProxy {
        local_service_address: String = "LocalServiceAddress",
        local_service_port: i64 = "LocalServicePort",
        expose: Option<Expose> = "Expose",
        older_expose: Option<Expose> = "ExposeConfig".json_only(),
        upstreams: Vec<Upstream> = "Upstreams",
        transparent_proxy: Option<TransparentProxy> = "TransparentProxy",
        config: Config = "Config",
    }

    Expose {
        paths: Vec<ExposePath> = "Paths".hcl("path"),
        older_paths: Vec<ExposePath> = "Path".json_only(),
    }

    ExposePath {
        path: String = "Path",
        protocol: String = "Protocol",
        local_path_port: i64 = "LocalPathPort",
        listener_port: String = "ListenerPort",
    }

    Upstream {
        destination_name: String = "DestinationName",
        destination_namespace: String = "DestinationNamespace",
        destination_peer: String = "DestinationPeer",
        destination_partition: String = "DestinationPartition",
        destination_type: String = "DestinationType",
        local_bind_port: i64 = "LocalBindPort",
        datacenter: String = "Datacenter",
        local_bind_address: String = "LocalBindAddress",
        local_bind_socket_path: String = "LocalBindSocketPath",
        local_bind_socket_mode: String = "LocalBindSocketMode",
        mesh_gateway: Option<MeshGateway> = "MeshGateway",
        config: Config = "Config",
    }

    MeshGateway {
        mode: String = "Mode",
    }

    TransparentProxy {
        uid: String = "UID",
        outbound_port: i64 = "OutboundPort",
        exclude_inbound_ports: Vec<String> = "ExcludeInboundPorts",
        exclude_outbound_ports: Vec<i64> = "ExcludeOutboundPorts",
        exclude_outbound_cidrs: Vec<String> = "ExcludeOutboundCIDRs",
        exclude_uids: Vec<String> = "ExcludeUIDs",
        no_dns: bool = "NoDNS",
    }

    SidecarTask {
        name: String = "Name",
        driver: String = "Driver",
        user: String = "User",
        config: Config = "Config",
        env: TextMap = "Env",
        resources: Option<Resources> = "Resources",
        meta: TextMap = "Meta",
        kill_timeout: Option<Nanos> = "KillTimeout",
        logs: Option<Logs> = "LogConfig",
        shutdown_delay: Option<Nanos> = "ShutdownDelay",
        kill_signal: String = "KillSignal",
        volume_mounts: Vec<VolumeMount> = "VolumeMounts".hcl("volume_mount"),
        identities: Vec<Identity> = "Identities".hcl("identity"),
    }

    Gateway {
        proxy: Option<GatewayProxy> = "Proxy",
        ingress: Option<Ingress> = "Ingress",
        terminating: Option<Terminating> = "Terminating",
        mesh: Option<Config> = "Mesh",
    }

    GatewayProxy {
        connect_timeout: Option<Nanos> = "ConnectTimeout",
        envoy_gateway_bind_tagged_addresses: bool = "EnvoyGatewayBindTaggedAddresses",
        envoy_gateway_bind_addresses: BTreeMap<String, BindAddress> = "EnvoyGatewayBindAddresses",
        envoy_gateway_no_default_bind: bool = "EnvoyGatewayNoDefaultBind",
        envoy_dns_discovery_type: String = "EnvoyDNSDiscoveryType",
        config: Config = "Config",
    }

    BindAddress {
        name: String = "Name".label(),
        address: String = "Address",
        port: i64 = "Port",
    }

    Ingress {
        tls: Option<GatewayTls> = "TLS",
        listeners: Vec<Listener> = "Listeners".hcl("listener"),
    }

    GatewayTls {
        enabled: bool = "Enabled",
        tls_min_version: String = "TLSMinVersion",
        tls_max_version: String = "TLSMaxVersion",
        cipher_suites: Vec<String> = "CipherSuites",
        sds: Option<Sds> = "SDS",
    }

    Sds {
        cluster_name: String = "ClusterName",
        cert_resource: String = "CertResource",
    }

    Listener {
        port: i64 = "Port",
        protocol: String = "Protocol",
        services: Vec<IngressService> = "Services".hcl("service"),
    }

    IngressService {
        name: String = "Name",
        hosts: Vec<String> = "Hosts",
        tls: Option<GatewayTls> = "TLS",
        request_headers: Option<HeaderChanges> = "RequestHeaders",
        response_headers: Option<HeaderChanges> = "ResponseHeaders",
        max_connections: Option<i64> = "MaxConnections",
        max_pending_requests: Option<i64> = "MaxPendingRequests",
        max_concurrent_requests: Option<i64> = "MaxConcurrentRequests",
    }

    HeaderChanges {
        add: TextMap = "Add",
        set: TextMap = "Set",
        remove: Vec<String> = "Remove",
    }

    Terminating {
        services: Vec<LinkedService> = "Services".hcl("service"),
    }

    LinkedService {
        name: String = "Name",
        ca_file: String = "CAFile",
        cert_file: String = "CertFile",
        key_file: String = "KeyFile",
        sni: String = "SNI",
    }
}
