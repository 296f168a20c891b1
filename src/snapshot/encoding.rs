//! What the fields of a snapshot name in their `serde` attributes.

use serde::{Deserialize, Deserializer};

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A list with no room to grow, which a million ranks cannot afford.
pub fn exact<'de, T: Deserialize<'de>, D: Deserializer<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    Box::<[T]>::deserialize(input).map(Vec::from)
}

pub fn exact_or_none<'de, T: Deserialize<'de>, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<T>>, D::Error> {
    Ok(Option::<Box<[T]>>::deserialize(input)?.map(Vec::from))
}

/// Flags as a list of names, such as `["maybe-collective"]`. Unknown names are skipped.
pub mod flag_names {
    use bitflags::Flags;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<F: Flags, S: Serializer>(flags: &F, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(flags.iter_names().map(|(name, _)| name.to_lowercase().replace('_', "-")))
    }

    pub fn deserialize<'de, F: Flags, D: Deserializer<'de>>(input: D) -> Result<F, D::Error> {
        let names = Vec::<String>::deserialize(input)?;
        let flags = names.iter().filter_map(|name| F::from_name(&name.to_uppercase().replace('-', "_")));
        Ok(flags.fold(F::empty(), F::union))
    }
}
