//! What a leader does about its own election, and about a job that it cannot commit.

use std::{sync::Arc, time::Duration};

use crate::{fixtures::*, world::World};

#[test]
fn a_new_leader_gives_a_silent_node_time_to_report() {
    for (comes_back, layout) in [(true, "a1:1"), (false, "b1:1")] {
        let mut world = World::with_nodes(&["a1"]);
        world.deploy(job("j", [web(1)]));
        world.join(node("b1"));
        world.silence("a1");
        world.now += Duration::from_mins(10);
        world.elect();
        world.run(14);
        assert_eq!(world.layout("web"), "a1:1");
        if comes_back {
            world.revive("a1");
        }
        world.run(1);
        assert_eq!(world.layout("web"), layout);
    }
}

#[test]
fn a_new_leader_gives_a_gateway_time_to_take_its_verdict_back() {
    for (heals, layout) in [(true, "a1:1 b1:1 c1:1"), (false, "a1:2 b1:1")] {
        let mut world = World::with_nodes(&["a1", "b1", "c1"]);
        world.deploy(job("j", [web(3).spread().memory(400), edge("web", "").in_zone("a")]));
        world.deploy(job("full", [app("full", 1).in_zone("b").memory(500)]));
        world.cut("a1", "c1");
        world.run(5);
        world.now += Duration::from_mins(10);
        world.elect();
        world.run(13);
        assert_eq!(world.layout("web"), "a1:1 b1:1 c1:1");
        if heals {
            world.agents.faults.clear();
        }
        world.run(3);
        assert_eq!(world.layout("web"), layout);
    }
}

#[test]
fn a_job_that_is_set_aside_waits_for_its_alarm_or_a_change_to_itself() {
    let mut world = World::with_nodes(&["a1"]);
    let is_due = |world: &mut World| {
        world.agenda.catch_up(Arc::new(world.snapshot.clone()), world.now);
        !world.agenda.is_idle()
    };
    let pause = Duration::from_secs(10);
    world.deploy(job("j", [web(1)]));

    world.agenda.set_aside(key("j"), world.now + pause);
    world.drain("a1", None);
    assert!(!is_due(&mut world));
    world.now += pause;
    assert!(is_due(&mut world));

    world.agenda.set_aside(key("j"), world.now + pause);
    world.stop("j", false);
    assert!(is_due(&mut world));
}
