//! The three sizes of the node group, which must stay in order.

use itertools::Itertools;
use serde_json::json;

use crate::parameters::reader::Reader;
use crate::parameters::table;

type Sizes<T> = [T; 3];

/// The minimum, desired and maximum size. The broker's defaults give way to the plan's, and both
/// to the sizes that are named.
pub(crate) fn node_counts(reader: &mut Reader) -> (u16, u16, u16) {
    let sizes = [&table::MNG_MIN_CAPACITY, &table::MNG_DESIRED_CAPACITY, &table::MNG_MAX_CAPACITY];
    let names = sizes.map(|size| size.name);
    let named = sizes.map(|size| reader.chosen(size));
    let plans = sizes.map(|size| reader.plan_default(size));
    check_order(reader, names, named);
    check_order(reader, names, plans);
    let counts = clamp_to(clamp_to(sizes.map(|size| size.default()), plans), named);
    for ((name, count), named) in names.into_iter().zip(counts).zip(named) {
        if named.is_none() {
            reader.check_default_bounds(name, &json!(count));
        }
    }
    counts.into()
}

fn check_order(reader: &mut Reader, names: Sizes<&str>, counts: Sizes<Option<u16>>) {
    let given = names.into_iter().zip(counts).filter_map(|(name, count)| Some((name, count?)));
    for ((lower, low), (upper, high)) in given.tuple_windows() {
        if low > high {
            let order = names.join(" <= ");
            reader.refuse(
                lower,
                format!("{low} is more than {upper}, which is {high}. Allowed: {order}"),
            );
        }
    }
}

fn clamp_to(weak: Sizes<u16>, strong: Sizes<Option<u16>>) -> Sizes<u16> {
    [0, 1, 2].map(|index| {
        strong[index].unwrap_or_else(|| {
            let floors = strong[..index].iter().flatten();
            let raised = floors.fold(weak[index], |size, &floor| size.max(floor));
            let ceilings = strong[index..].iter().flatten();
            ceilings.fold(raised, |size, &ceiling| size.min(ceiling))
        })
    })
}
