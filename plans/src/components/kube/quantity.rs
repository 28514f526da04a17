//! Kubernetes' quantities. We write the form that the server stores, as any other shows as drift.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

const DECIMAL: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

pub(crate) fn count(number: u64) -> Quantity {
    in_largest_unit(number, 1000, &DECIMAL)
}

pub(crate) fn mebibytes(number: u64) -> Quantity {
    in_largest_unit(number, 1024, &BINARY[2..])
}

fn in_largest_unit(number: u64, base: u64, units: &[&str]) -> Quantity {
    match units {
        _ if number == 0 => Quantity("0".to_owned()),
        [_, larger @ ..] if !larger.is_empty() && number.is_multiple_of(base) => {
            in_largest_unit(number / base, base, larger)
        }
        _ => Quantity(format!("{number}{}", units.first().unwrap_or(&""))),
    }
}

pub(crate) fn value(quantity: &Quantity) -> Option<f64> {
    let decimal = DECIMAL.into_iter().zip((0..).map(|n| 1000_f64.powi(n)));
    let binary = BINARY.into_iter().zip((0..).map(|n| 1024_f64.powi(n)));
    let mut units = decimal.chain(binary).chain([("m", 0.001)]);
    units.find_map(|(unit, factor)| {
        let number: f64 = quantity.0.strip_suffix(unit)?.parse().ok()?;
        Some(number * factor)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_written_as_the_server_stores_them_and_read_in_any_unit() {
        let counts = [0, 500, 1000, 1500].map(|number| count(number).0);
        assert_eq!(counts, ["0", "500", "1k", "1500"]);
        let sizes = [0, 759, 2048, 2 << 20].map(|number| mebibytes(number).0);
        assert_eq!(sizes, ["0", "759Mi", "2Gi", "2Ti"]);
        let read = ["7", "2Ki", "3G", "1E", "12e3", "1500m", "x"];
        let read = read.map(|text| value(&Quantity(text.to_owned())).unwrap_or(-1.0));
        assert_eq!(read, [7.0, 2048.0, 3e9, 1e18, 12e3, 1.5, -1.0]);
    }
}
