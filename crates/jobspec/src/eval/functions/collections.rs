use super::{Answer, Args, Function, MANY, Map, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    ("chunklist", 2..=2, chunk_list),
    ("coalesce", 1..=MANY, |args| first(args, |value| *value != Value::Null)),
    ("coalescelist", 1..=MANY, |args| first(args, |v| v.as_list().is_ok_and(|v| !v.is_empty()))),
    ("compact", 1..=1, compact),
    ("concat", 1..=MANY, |args| Ok(Value::List(args.all(Value::as_list)?.concat()))),
    ("contains", 2..=2, |args| Ok(args.list(0)?.contains(args.get(1)).into())),
    ("distinct", 1..=1, distinct),
    ("element", 2..=2, element),
    ("flatten", 1..=1, |args| Ok(Value::List(flatten(args.list(0)?)))),
    ("index", 2..=2, index),
    ("keys", 1..=1, |args| Ok(args.map(0)?.keys().cloned().collect())),
    ("length", 1..=1, length),
    ("lookup", 2..=3, lookup),
    ("merge", 0..=MANY, merge),
    ("reverse", 1..=1, |args| Ok(args.list(0)?.iter().rev().cloned().collect())),
    ("setintersection", 1..=MANY, intersection),
    ("setproduct", 2..=MANY, product),
    ("setunion", 1..=MANY, |args| Ok(Value::set(args.all(Value::as_list)?.concat()))),
    ("slice", 3..=3, slice),
    ("sort", 1..=1, sort),
    ("values", 1..=1, |args| Ok(args.map(0)?.values().cloned().collect())),
    ("zipmap", 2..=2, zip_map),
];

fn chunk_list(args: &Args) -> Answer {
    let size = Some(args.count(1)?).filter(|size| *size > 0).unwrap_or(usize::MAX);
    Ok(args.list(0)?.chunks(size).map(|chunk| Value::List(chunk.into())).collect())
}

fn first(args: &Args, wanted: fn(&Value) -> bool) -> Answer {
    let found = args.values.iter().find(|value| wanted(value));
    found.cloned().ok_or_else(|| "every argument is null or empty".into())
}

fn compact(args: &Args) -> Answer {
    let present = args.list(0)?.iter().filter(|item| **item != Value::Null).map(Value::to_text);
    present.filter(|text| text.as_deref() != Ok("")).collect()
}

fn distinct(args: &Args) -> Answer {
    let mut seen = std::collections::BTreeSet::new();
    Ok(args
        .list(0)?
        .iter()
        .filter(|item| seen.insert(item.to_json().to_string()))
        .cloned()
        .collect())
}

/// The index wraps around.
fn element(args: &Args) -> Answer {
    let items = args.list(0)?;
    let index =
        args.integer(1)?.checked_rem_euclid(items.len() as i64).ok_or("the list is empty")?;
    Ok(items[index as usize].clone())
}

fn flatten(items: &[Value]) -> Vec<Value> {
    items
        .iter()
        .flat_map(|item| item.as_list().map_or_else(|_| vec![item.clone()], flatten))
        .collect()
}

/// The item at a key, as in Nomad. Terraform's `index`, which Nomad's manual describes, searches.
fn index(args: &Args) -> Answer {
    if let Value::Map(_) = args.get(0) {
        return lookup(args);
    }
    let (items, index) = (args.list(0)?, args.count(1)?);
    let missing = || format!("a list of {} has no index {index}", items.len());
    items.get(index).cloned().ok_or_else(missing)
}

fn length(args: &Args) -> Answer {
    match args.get(0) {
        Value::List(items) | Value::Set(items) => Ok(items.len().into()),
        Value::Map(map) => Ok(map.len().into()),
        other => Err(other.mismatch("a list, a set or a map (`strlen` measures a string)")),
    }
}

fn lookup(args: &Args) -> Answer {
    let key = args.text(1)?;
    let found = args.map(0)?.get(&key).or(args.values.get(2));
    found.cloned().ok_or_else(|| format!("the map has no key {key:?}"))
}

fn merge(args: &Args) -> Answer {
    let mut merged = Map::new();
    for index in (0..args.values.len()).filter(|index| *args.get(*index) != Value::Null) {
        merged.extend(args.map(index)?.clone());
    }
    Ok(Value::Map(merged))
}

fn intersection(args: &Args) -> Answer {
    let key = |item: &Value| item.to_json().to_string();
    let mut common = args.list(0)?.to_vec();
    for list in args.all(Value::as_list)? {
        let members: std::collections::BTreeSet<_> = list.iter().map(key).collect();
        common.retain(|item| members.contains(&key(item)));
    }
    Ok(Value::set(common))
}

fn product(args: &Args) -> Answer {
    let mut rows = vec![Vec::new()];
    let mut widest = 0;
    for list in args.all(Value::as_list)? {
        widest += list.iter().map(|item| item.measure().0).max().unwrap_or(0);
        args.spend(rows.len().saturating_mul(list.len()), size_of::<Value>() + widest)?;
        let extend = |row: Vec<Value>| {
            list.iter().map(move |item| [&row[..], std::slice::from_ref(item)].concat())
        };
        rows = rows.into_iter().flat_map(extend).collect();
    }
    Ok(rows.into_iter().map(Value::List).collect())
}

fn slice(args: &Args) -> Answer {
    let (items, start, end) = (args.list(0)?, args.count(1)?, args.count(2)?);
    let outside = || format!("a list of {} has no part from {start} to {end}", items.len());
    Ok(Value::List(items.get(start..end).ok_or_else(outside)?.into()))
}

fn sort(args: &Args) -> Answer {
    let mut texts = args.texts(0)?;
    texts.sort();
    Ok(texts.into_iter().collect())
}

fn zip_map(args: &Args) -> Answer {
    let (keys, values) = (args.texts(0)?, args.list(1)?);
    if keys.len() != values.len() {
        return Err(format!("there are {} keys for {} values", keys.len(), values.len()));
    }
    Ok(Value::Map(keys.into_iter().zip(values.iter().cloned()).collect()))
}
