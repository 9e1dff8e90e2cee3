//! Strings, and maps of them, that borrow from the JSON that they stand in.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::meta::keys::LAST_APPLIED;
use super::{Labels, Name};

/// A JSON string, borrowed unless it holds an escape.
#[derive(Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Labels, annotations or a ConfigMap's data.
#[derive(Default)]
pub struct TextMap<'a> {
    /// Sorted by key.
    entries: Vec<(Text<'a>, Lenient<'a>)>,
    /// kubectl's copy of the whole manifest, still quoted and escaped, since it is large and seldom
    /// needed.
    pub last_applied: Option<&'a RawValue>,
}

impl TextMap<'_> {
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self
            .entries
            .binary_search_by(|(candidate, _)| (**candidate).cmp(key))
            .ok()?;
        self.entries.get(index).map(|(_, value)| &*value.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn to_labels(&self) -> Labels {
        self.keep_if(|_| true)
    }

    /// The entries whose key holds one of `markers`.
    pub fn keep(&self, markers: &[&str]) -> Labels {
        self.keep_if(|key| markers.iter().any(|marker| key.contains(marker)))
    }

    fn keep_if(&self, wanted: impl Fn(&str) -> bool) -> Labels {
        /// Longer values are embedded files, not settings.
        const MAX_LENGTH: usize = 2048;
        self.iter()
            .filter(|(key, value)| value.len() <= MAX_LENGTH && wanted(key))
            .collect()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for TextMap<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;

        impl<'de> Visitor<'de> for Entries {
            type Value = TextMap<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<TextMap<'de>, A::Error> {
                // Room for the usual labels, so that the list need not grow.
                let (mut entries, mut last_applied) = (Vec::with_capacity(8), None);
                while let Some(key) = map.next_key::<Text>()? {
                    if &*key == LAST_APPLIED {
                        last_applied = Some(map.next_value()?);
                    } else {
                        entries.push((key, map.next_value()?));
                    }
                }
                // The API server sorts its keys. From anyone else, the last of a repeated key
                // counts, as it does in Go.
                if !entries.is_sorted_by(|(a, _), (b, _)| a < b) {
                    entries.reverse();
                    entries.sort_by(|(a, _), (b, _)| a.cmp(b));
                    entries.dedup_by(|(a, _), (b, _)| a == b);
                }
                Ok(TextMap {
                    entries,
                    last_applied,
                })
            }
        }

        deserializer.deserialize_map(Entries)
    }
}

/// A file may hold an unquoted `true` or `100` where the API wants a string. What is no scalar
/// counts as empty.
#[derive(Default)]
pub struct Lenient<'a>(Cow<'a, str>);

impl Lenient<'_> {
    pub fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Name, D::Error> {
        Ok(Name::new(&*Lenient::deserialize(deserializer)?))
    }
}

impl Deref for Lenient<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Lenient<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue).map(Self)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.into())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.to_owned().into())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
        Ok(value.to_string().into())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        Ok(number.to_string().into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        Ok(number.to_string().into())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        Ok(format!("{number:?}").into())
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(Cow::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Cow::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_map(fields).map(|_| Cow::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_reads_as_text_and_the_last_of_a_key_counts() {
        let json = r#"{"z":"old","quoted":"a\"b","on":true,"count":-3,"cpu":0.5,"none":null,"deep":{"a":[1]},"z":"new"}"#;
        let map: TextMap = serde_json::from_str(json).unwrap();
        let expected = [
            ("count", "-3"),
            ("cpu", "0.5"),
            ("deep", ""),
            ("none", ""),
            ("on", "true"),
            ("quoted", "a\"b"),
            ("z", "new"),
        ];
        assert_eq!(Vec::from_iter(map.to_labels().iter()), expected);
        assert!(
            expected
                .iter()
                .all(|(key, value)| map.get(key) == Some(value))
        );
    }
}
