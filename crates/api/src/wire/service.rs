use kafila_model::{AllocId, JobId, Namespace, NodeId, Revision, ServiceName};

go_structs! {
    /// An entry of `GET /v1/services`.
    pub struct NamespaceServices {
        pub namespace: Namespace,
        pub services: Vec<ServiceStub>,
    }

    pub struct ServiceStub {
        pub service_name: ServiceName,
        pub tags: Vec<String>,
    }

    /// An entry of `GET /v1/service/NAME`.
    pub struct ServiceRegistration {
        #[serde(rename = "ID")]
        pub id: String,
        pub service_name: ServiceName,
        pub namespace: Namespace,
        #[serde(rename = "JobID")]
        pub job_id: JobId,
        #[serde(rename = "AllocID")]
        pub alloc_id: AllocId,
        #[serde(rename = "NodeID")]
        pub node_id: NodeId,
        pub datacenter: String,
        pub address: String,
        /// Zero for a service without one.
        pub port: u16,
        pub tags: Vec<String>,
        pub create_index: Revision,
        pub modify_index: Revision,
    }
}
