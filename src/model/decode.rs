//! The one way that JSON becomes facts: a single pass, by Kubernetes' rules.
//!
//! Three things set it apart from plain `serde_json`. A null counts as the field's zero value, as
//! it does in Go. An error names the field's path, which is put together only while the error
//! unwinds. And a value that fails is still read to its end, so whoever holds it can go on.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{
    BorrowedStrDeserializer, MapDeserializer, SeqDeserializer, StrDeserializer,
};
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Text;

/// Names the field at fault, and never quotes the object.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(pub(super) String);

impl DecodeError {
    pub fn new(error: impl Error) -> Self {
        let text = error.to_string();
        let text = text
            .rsplit_once(" at line ")
            .map_or(&*text, |(cause, _)| cause)
            .trim_start_matches('.');
        // serde quotes the value that it did not expect.
        match (text.split_once('"'), text.rsplit_once('"')) {
            (Some((before, _)), Some((_, after))) => Self(format!("{}{after}", before.trim_end())),
            _ => Self(text.to_owned()),
        }
    }
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error)
    }
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    parse_with(PhantomData, json)
}

/// For a list's items, of which one that cannot be read is skipped.
pub fn parse_owned<T: serde::de::DeserializeOwned>(json: &str) -> Option<T> {
    parse(json).ok()
}

pub fn parse_with<'a, S: DeserializeSeed<'a>>(
    seed: S,
    json: &'a str,
) -> serde_json::Result<S::Value> {
    // serde would also read a struct from an array.
    if !json.trim_start().starts_with('{') {
        return Err(Error::custom("not a JSON object"));
    }
    let mut deserializer = serde_json::Deserializer::from_str(json);
    match seed.deserialize(Tracked(&mut deserializer)) {
        Ok(parsed) => deserializer.end().map(|()| parsed),
        Err(error) => Err(Error::custom(error.to_string().trim_start_matches('.'))),
    }
}

/// Wraps a deserializer or a seed, so that the values inside it are read by the same rules.
struct Tracked<T>(T);

/// What a null stands for.
enum Zero {
    Unit,
    False,
    Number,
    Text,
    List,
    Map,
}

struct Value<V> {
    visitor: V,
    zero: Zero,
}

macro_rules! null_is {
    ($($zero:ident: $($method:ident)*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.0.deserialize_any(Value { visitor, zero: Zero::$zero })
        }
    )*)*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Tracked<D> {
    type Error = D::Error;

    null_is! {
        Unit: deserialize_any;
        False: deserialize_bool;
        Number: deserialize_i32 deserialize_i64 deserialize_u32 deserialize_u64;
        Text: deserialize_str deserialize_string;
        List: deserialize_seq;
        Map: deserialize_map;
    }

    serde::forward_to_deserialize_any! {
        i8 i16 u8 u16 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_option(Value {
            visitor,
            zero: Zero::Unit,
        })
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_ignored_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0.deserialize_newtype_struct(name, visitor)
    }

    /// Kubernetes' enums are strings. `serde_json` would leave any other value unread.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        visitor.visit_enum(StrDeserializer::new(&Text::deserialize(self)?))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Tracked<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Tracked(deserializer))
    }
}

macro_rules! pass_on {
    ($($method:ident: $scalar:ty),*) => {$(
        fn $method<E: Error>(self, scalar: $scalar) -> Result<V::Value, E> {
            self.visitor.$method(scalar)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Value<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.visitor.expecting(f)
    }

    pass_on!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
    pass_on!(visit_str: &str, visit_borrowed_str: &'de str);

    fn visit_unit<E: Error>(self) -> Result<V::Value, E> {
        let nothing = std::iter::empty::<((), ())>();
        match self.zero {
            Zero::Unit => self.visitor.visit_unit(),
            Zero::False => self.visitor.visit_bool(false),
            Zero::Number => self.visitor.visit_u64(0),
            Zero::Text => self.visitor.visit_borrowed_str(""),
            Zero::List => self
                .visitor
                .visit_seq(SeqDeserializer::new(nothing.map(drop))),
            Zero::Map => self.visitor.visit_map(MapDeserializer::new(nothing)),
        }
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.visitor.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        self.visitor.visit_some(Tracked(deserializer))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        let mut items = Items { items, index: 0 };
        let value = self.visitor.visit_seq(&mut items);
        if value.is_err() {
            while let Ok(Some(IgnoredAny)) = items.next_element() {}
        }
        value
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<V::Value, A::Error> {
        let mut fields = Fields { fields, key: None };
        let value = self.visitor.visit_map(&mut fields);
        if value.is_err() {
            fields.skip_the_rest();
        }
        value
    }
}

struct Items<A> {
    items: A,
    index: usize,
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Items<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let index = self.index;
        self.index += 1;
        let item = self.items.next_element_seed(Tracked(seed));
        item.map_err(|error| within(format_args!("[{index}]"), error))
    }
}

struct Fields<'de, A> {
    fields: A,
    /// Set between a key and its value.
    key: Option<Cow<'de, str>>,
}

impl<'de, A: MapAccess<'de>> Fields<'de, A> {
    #[cold]
    fn skip_the_rest(&mut self) {
        if self.key.is_some() {
            self.next_value::<IgnoredAny>().ok();
        }
        while let Ok(Some((IgnoredAny, IgnoredAny))) = self.next_entry() {}
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Fields<'de, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let Some(Text(key)) = self.fields.next_key()? else {
            return Ok(None);
        };
        match self.key.insert(key) {
            Cow::Borrowed(key) => seed
                .deserialize(BorrowedStrDeserializer::new(key))
                .map(Some),
            Cow::Owned(key) => seed.deserialize(StrDeserializer::new(key)).map(Some),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let key = self.key.take().unwrap_or_default();
        let value = self.fields.next_value_seed(Tracked(seed));
        value.map_err(|error| within(format_args!(".{key}"), error))
    }
}

/// Puts one more step in front of the path that an error starts with, as in
/// `.spec.metrics[0]: invalid type`.
#[cold]
fn within<E: Error>(step: fmt::Arguments, error: E) -> E {
    let text = error.to_string();
    let has_path = text.starts_with(['.', '[']);
    E::custom(format_args!(
        "{step}{}{text}",
        if has_path { "" } else { ": " }
    ))
}
