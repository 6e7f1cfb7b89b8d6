use kafila_model::{AllocId, Exit, Signal};
use kafila_routes::Net;

use crate::{
    rig::{Rig, pids, until},
    sandbox::is_root,
};

pub async fn memory_is_enforced(rig: Rig) {
    assert!(rig.host.abilities().cgroups.is_some(), "{:?}", rig.host.abilities());
    let alloc = AllocId::random();
    let mut hog = rig.app(alloc, Net::Host, &["hog"]);
    assert_eq!(rig.run(hog.clone()).await.0, Exit::OutOfMemory { limit_mb: 64 });
    hog.resources.memory_max_mb = Some(400);
    assert_eq!(rig.run(hog).await.0, Exit::Code(0));

    let key = rig.launch(rig.shell(alloc, "busy", "echo busy; while :; do :; done")).await;
    rig.logged(&key, "busy").await;
    assert!(rig.host.usage(&key).await.unwrap().memory_bytes > 0);
    while rig.host.usage(&key).await.unwrap().cpu_time.is_zero() {}
    rig.host.signal(&key, Signal::Kill).await;
    assert_eq!(rig.host.wait(&key).await, Exit::Signal(9));
}

pub async fn leftovers_are_killed(rig: Rig) {
    let script = "sleep 600 & (setsid sleep 600 &); trap 'exit 0' TERM; echo ready; wait";
    let key = rig.launch(rig.shell(AllocId::random(), "parent", script)).await;
    rig.logged(&key, "ready").await;
    until("both children", || pids("sleep").len() == 2).await;
    rig.host.signal(&key, Signal::Term).await;
    assert_eq!(rig.host.wait(&key).await, Exit::Code(0));
    // Without a cgroup, one that has left both the session and the tree lasts until the teardown.
    let has_cgroups = rig.host.abilities().cgroups.is_some();
    assert!(has_cgroups || !is_root());
    assert_eq!(pids("sleep").len(), usize::from(!has_cgroups));
}
