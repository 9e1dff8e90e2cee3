//! Kubernetes resource quantities, parsed exactly.

use std::fmt;
use std::iter::Sum;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, Visitor};

/// An amount in thousandths, rounded up as the HPA controller rounds it. Saturates at about 8Pi.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a quantity such as 250m, 1.5 or 128Mi")]
pub struct InvalidQuantity;

impl Quantity {
    pub const ZERO: Quantity = Quantity(0);
    pub const ONE: Quantity = Quantity(1000);
    pub const MEBI: Quantity = Quantity(1000 << 20);

    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// Never below zero.
    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0).max(0))
    }

    pub fn times(self, count: i32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }

    /// How many of `each` fit in it.
    pub fn holds(self, each: Self) -> i32 {
        let count = self.0.max(0).checked_div(each.0).unwrap_or(i64::MAX);
        count.try_into().unwrap_or(i32::MAX)
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        Self(amounts.fold(0, |total, amount| total.saturating_add(amount.0)))
    }
}

impl FromStr for Quantity {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, InvalidQuantity> {
        let (sign, text) = match text.strip_prefix('-') {
            Some(rest) => (-1, rest),
            None => (1, text.strip_prefix('+').unwrap_or(text)),
        };
        let (number, suffix) = text.split_at(
            text.find(|c: char| !c.is_ascii_digit() && c != '.')
                .unwrap_or(text.len()),
        );
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(InvalidQuantity);
        }
        let (shift, power) = scale_of(suffix)?;

        // Nineteen significant digits leave room for the largest binary suffix. The rest only
        // round.
        let (mut digits, mut power, mut inexact) =
            (0_u128, power + 3 - fraction.len() as i64, false);
        for digit in whole
            .bytes()
            .chain(fraction.bytes())
            .map(|byte| u128::from(byte - b'0'))
        {
            if digits < 10_u128.pow(18) {
                digits = digits * 10 + digit;
            } else {
                power += 1;
                inexact |= digit != 0;
            }
        }
        let digits = (digits + u128::from(inexact)) << shift;
        let factor = u32::try_from(power.abs())
            .ok()
            .and_then(|power| 10_u128.checked_pow(power))
            .unwrap_or(u128::MAX);
        let millis = if power < 0 {
            digits.div_ceil(factor)
        } else {
            digits.saturating_mul(factor)
        };
        Ok(Self(sign * i64::try_from(millis).unwrap_or(i64::MAX)))
    }
}

/// A suffix as a power of two and a power of ten.
fn scale_of(suffix: &str) -> Result<(u32, i64), InvalidQuantity> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some((shift, _)) = (10..)
        .step_by(10)
        .zip(BINARY)
        .find(|(_, known)| *known == suffix)
    {
        return Ok((shift, 0));
    }
    if let Some((power, _)) = (-9..)
        .step_by(3)
        .zip(DECIMAL)
        .find(|(_, known)| *known == suffix)
    {
        return Ok((0, power));
    }
    let exponent = suffix
        .strip_prefix(['e', 'E'])
        .and_then(|exponent| exponent.parse::<i32>().ok());
    exponent
        .map(|exponent| (0, exponent.into()))
        .ok_or(InvalidQuantity)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(f, "{}m", self.0);
        }
        let units = self.0 / 1000;
        let suffixes = [
            (1 << 40, "Ti"),
            (1 << 30, "Gi"),
            (1 << 20, "Mi"),
            (1_000_000, "M"),
            (1 << 10, "Ki"),
        ];
        match suffixes
            .into_iter()
            .find(|(size, _)| units != 0 && units % size == 0)
        {
            Some((size, suffix)) => write!(f, "{}{suffix}", units / size),
            None => write!(f, "{units}"),
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrNumber;

        impl Visitor<'_> for TextOrNumber {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.trim().parse().map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }

        deserializer.deserialize_any(TextOrNumber)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_every_notation() {
        for (text, millis) in [
            ("250m", 250),
            ("1.5", 1500),
            (".5", 500),
            ("5.", 5000),
            ("+1k", 1_000_000),
            ("-2", -2000),
            ("128Mi", 134_217_728_000),
            ("3.6Gi", 3_865_470_566_400),
            ("3865470566400m", 3_865_470_566_400),
            ("12e2", 1_200_000),
            ("1E-3", 1),
            ("1n", 1),
            ("0e999999", 0),
            ("1e-999999", 1),
            ("1E", i64::MAX),
            ("1.00000000000000000000000001", 1001),
        ] {
            assert_eq!(text.parse(), Ok(Quantity(millis)), "{text}");
        }
    }

    #[test]
    fn refuses_what_kubernetes_refuses() {
        for text in [
            "", ".", "m", "1.2.3", "1 Mi", "1MB", "1K", "1mi", "1e", "--1", "１",
        ] {
            assert_eq!(text.parse::<Quantity>(), Err(InvalidQuantity), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_is_shown_reads_back(millis in -i64::MAX.., units in 0..1_i64 << 12, shift in 0..40_u32) {
            for quantity in [Quantity(millis), Quantity((units << shift) * 1000)] {
                prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
            }
        }

        #[test]
        fn no_positive_amount_becomes_zero(text in "[1-9][0-9]{0,30}(\\.[0-9]{0,30})?([numkMGTPE]|[KMGTPE]i|e-?[0-9]{1,9})?") {
            prop_assert!(text.parse::<Quantity>().unwrap() > Quantity::ZERO);
        }
    }
}
