//! Which environment variables the containers of a pod template set.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// Only short hashes of the names, to keep the index small. So a variable that is not set may,
/// rarely, be taken to be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variables(Box<[u16]>);

impl Variables {
    /// Stands for the variables of `envFrom`, whose names are in a Secret or a ConfigMap.
    pub(super) const UNLISTED: &str = "";

    pub fn sets(&self, container: &str, variable: &str) -> bool {
        self.0.binary_search(&hash((container, variable))).is_ok()
    }

    pub fn may_set(&self, container: &str, variable: &str) -> bool {
        self.sets(container, variable) || self.sets(container, Self::UNLISTED)
    }
}

/// From the names of a container and of a variable.
impl<'a> FromIterator<(&'a str, &'a str)> for Variables {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(variables: I) -> Self {
        let mut hashes = Vec::from_iter(variables.into_iter().map(hash));
        hashes.sort_unstable();
        Self(hashes.into())
    }
}

fn hash(variable: (&str, &str)) -> u16 {
    FixedState::default().hash_one(variable) as u16
}
