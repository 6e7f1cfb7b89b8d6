use kafila_model::{Operator::*, *};
use kafila_planner::{Moment, plan};

use crate::{fixtures::*, world::World};

#[test]
fn constraints_follow_nomads_operators() {
    for (found, operator, value, holds) in [
        (Some("linux"), Equal, "linux", true),
        (None, Equal, "", false),
        (None, NotEqual, "linux", true),
        (Some("9"), Less, "10", true),
        (Some("9.5"), GreaterOrEqual, "10", false),
        (Some("b"), Greater, "abc", true),
        (Some("7"), LessOrEqual, "7", true),
        (Some("node-12"), Regexp, r"-\d+$", true),
        (Some("a, b,c"), SetContainsAll, "c,b", true),
        (Some("a,b"), SetContainsAll, "b,c", false),
        (Some("a,b"), SetContainsAny, "b,c", true),
        (Some("1.10"), Version, ">= 1.9, < 2", true),
        (Some("1.9.3"), Version, "~> 1.2", true),
        (Some("1.9.3"), Version, "~> 1.2.0", false),
        (Some("1.3.0-beta1"), Version, ">= 0.6.1", false),
        (Some("1.3.0-beta1"), Semver, ">= 0.6.1", true),
        (Some("1.3.0-beta1"), Semver, ">= 1.3.0", false),
        (Some("none"), Version, ">= 0", false),
        (Some(""), IsSet, "", true),
        (Some(""), IsNotSet, "", false),
    ] {
        let mut world = World::new(0);
        let attributes = found.map(|it| ("x".into(), it.into())).into_iter().collect();
        world.join(NodeInfo { attributes, ..node("a1") });
        let constraint = test("${attr.x}", operator, value);
        world.deploy(job("j", [web(1).with(|it| it.placement.constraints.push(constraint))]));
        assert_eq!(world.serving("web") == 1, holds, "{found:?} {operator:?} {value}");
    }
}

#[test]
fn a_refusal_sets_what_was_asked_against_what_exists() {
    let mut world = World::with_nodes(&["a1"]);
    world.join(NodeInfo { datacenter: "far".into(), ..node("a2") });
    world.join(NodeInfo { pool: "gpu".into(), ..node("a3") });
    world.join(NodeInfo { drivers: Default::default(), ..node("a4") });
    world.join(NodeInfo { no_bridge: Some("run as root".into()), ..node("a5") });
    let group = web(2).memory(2000).with(|it| it.network.mode = NetworkMode::Bridge);
    let evaluation = world.submit(Job { datacenters: vec!["dc*".into()], ..job("j", [group]) });
    world.run(1);
    world.assert_why(
        "j",
        "2 allocations: needs 2000 MiB of memory, and the most free on a node is 1000",
    );
    assert!(!world.why("j").contains("and found"), "{}", world.why("j"));
    for reason in ["raw_exec", "run as root"] {
        world.assert_why("j", reason);
    }
    let outcome = world.snapshot.evaluation(evaluation).unwrap().outcome.clone().unwrap();
    assert_eq!(outcome.unplaced["web"].count, 2);
    assert!(outcome.deployment.is_some());
}

#[test]
fn other_pools_and_datacenters_are_named_only_when_the_jobs_own_have_no_node() {
    let mut world = World::new(0);
    world.join(NodeInfo { datacenter: "far".into(), ..node("a1") });
    world.join(NodeInfo { pool: "gpu".into(), ..node("a2") });
    world.deploy(Job { datacenters: vec!["dc*".into()], ..job("j", [web(1).memory(2000)]) });
    world.assert_why("j", "dc*, and found far");
    world.assert_why("j", "default, and found gpu");
    world.silence("a2");
    world.join(node("a3"));
    world.assert_why("j", "1 allocation: needs 2000 MiB");
    assert!(!world.why("j").contains(';'), "{}", world.why("j"));
}

#[test]
fn distinct_property_says_whether_its_attribute_is_unset_or_used_up() {
    for (attribute, expected) in [
        ("${meta.rack}", "distinct_property needs ${meta.rack}, which is not set"),
        ("${meta.zone}", "distinct_property allows 1 for each value of ${meta.zone}"),
    ] {
        let mut world = World::with_nodes(&["a1", "a2"]);
        let rule = Distinct { attribute: Some(attribute.into()), limit: 1, among: Among::Group };
        world.deploy(job("j", [web(2).with(|it| it.placement.distinct.push(rule))]));
        world.assert_why("j", expected);
    }
}

#[test]
fn jobs_pack_together_and_copies_keep_apart() {
    let mut world = World::with_nodes(&["a1", "a2", "a3"]);
    world.deploy(job("one", [app("one", 1)]));
    world.deploy(job("two", [app("two", 1)]));
    assert_eq!(world.layout("one"), world.layout("two"));
    world.deploy(job("j", [web(3)]));
    assert_eq!(world.layout("web"), "a1:1 a2:1 a3:1");
}

#[test]
fn affinities_attract_and_repel() {
    for (zone, weight, expected) in [("b", 50, "b1:1"), ("b", -50, "a1:1")] {
        let mut world = World::with_nodes(&["a1", "b1"]);
        let affinity = Affinity { test: test("${meta.zone}", Equal, zone), weight };
        world.deploy(job("j", [web(1).with(|it| it.placement.affinities.push(affinity))]));
        assert_eq!(world.layout("web"), expected);
    }
}

#[test]
fn a_spread_meets_its_targets() {
    let mut world = World::with_nodes(&["a1", "b1", "c1"]);
    let targets = vec![("a".into(), 60), ("b".into(), 30)];
    world.deploy(job("j", [web(10).spread().with(|it| it.placement.spreads[0].targets = targets)]));
    assert_eq!(world.layout("web"), "a1:6 b1:3 c1:1");
}

#[test]
fn a_new_version_spreads_evenly_over_a_zone_that_came_back() {
    let mut world = World::with_nodes(&["a1", "b1", "c1"]);
    world.silence("c1");
    world.deploy(job("j", [web(6).spread()]));
    world.revive("c1");
    world.submit(job("j", [web(6).spread().running("v2")]));
    world.run(120);
    assert_eq!(world.layout("web"), "a1:2 b1:2 c1:2");
}

#[test]
fn distinct_rules_limit_placement_but_not_replacement() {
    let mut world = World::with_nodes(&["a1", "a2", "b1"]);
    let apart = |group: Group, attribute: Option<&str>, among| {
        let rule = Distinct { attribute: attribute.map(Into::into), limit: 1, among };
        group.with(|it| it.placement.distinct.push(rule))
    };
    world.deploy(job("k", ["x", "y"].map(|name| apart(app(name, 2), None, Among::Job))));
    assert_eq!((world.serving("x"), world.serving("y")), (2, 1));
    world.assert_why("k", "distinct_hosts");

    world.deploy(job("j", [apart(web(2), Some("${meta.zone}"), Among::Group)]));
    world.deploy(job("j", [apart(web(2).running("v2"), Some("${meta.zone}"), Among::Group)]));
    assert_eq!(world.versions("web"), [1, 1]);
    assert!(world.layout("web").ends_with(":1 b1:1"));
}

#[test]
fn blocked_work_takes_a_port_once_its_holder_has_ended() {
    let mut world = World::with_nodes(&["a1"]);
    world.deploy(job("old", [app("old", 1).static_port(80)]));
    let holder = world.ids("old");
    world.submit(job("j", [web(1).static_port(80)]));
    world.run(3600);
    world.assert_why("j", "needs port 80, which is held by old.old[0]");
    world.stop("old", false);
    world.run(60);
    assert_eq!(world.live("web")[0].after, holder);
    assert_eq!(world.state("j"), DeploymentState::Successful);
}

#[test]
fn a_dynamic_port_that_a_stranger_holds_is_changed_in_place() {
    let mut world = World::with_nodes(&["a1"]);
    world.submit(job("j", [web(1)]));
    world.run(0);
    let first = world.live("web").remove(0);
    world.agents.strangers.insert(first.ports[0].host);
    world.run(5);
    let second = world.live("web").remove(0);
    assert_eq!((second.id, world.serving("web")), (first.id, 1));
    assert_eq!(second.services[0].tags, [format!("port-{}", second.ports[0].host)]);
}

#[test]
fn a_large_job_is_placed_in_one_plan_that_follows_from_its_seed() {
    let mut world = World::new(0);
    (0..60).for_each(|number| world.join(node(&format!("a{number}"))));
    world.submit(job("j", [web(600)]));
    let planned = |seed| plan(&world.snapshot, &key("j"), Moment::at(world.now), seed);
    let (first, second) = (planned(1), planned(1));
    assert!(!first.blocked);
    assert!(
        first.steps.concat().iter().map(Change::key).eq(second
            .steps
            .concat()
            .iter()
            .map(Change::key))
    );
}
