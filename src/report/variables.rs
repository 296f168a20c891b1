//! The values in the user's frames, as rows of a name and its values.

use super::words;
use crate::analysis::{Diagnosis, FunctionVariables, Variable};

const MAX_FUNCTIONS: usize = 4;
const MAX_VARIABLES: usize = 16;
const MAX_VALUES: usize = 4;

pub struct Listing {
    pub title: String,
    pub rows: Vec<[String; 2]>,
}

pub fn listings(diagnosis: &Diagnosis) -> Vec<Listing> {
    diagnosis.variables.iter().take(MAX_FUNCTIONS).map(listing).collect()
}

fn listing(of: &FunctionVariables) -> Listing {
    let row = |variable: &Variable| [variable.name.to_owned(), values(of, variable)];
    let mut rows: Vec<_> = of.variables.iter().take(MAX_VARIABLES).map(row).collect();
    let more = of.variables.len() - rows.len();
    rows.extend((more > 0).then(|| ["…".into(), format!("{more} more are in --json")]));
    Listing {
        title: format!("Variables in {} ({})", words::function(of.function, of.file), words::ranks(&of.ranks)),
        rows,
    }
}

fn values(of: &FunctionVariables, variable: &Variable) -> String {
    let mut parts = Vec::new();
    for each in variable.values.iter().take(MAX_VALUES) {
        let value = each.value.unwrap_or("optimised out");
        parts.push(if each.ranks == of.ranks {
            value.into()
        } else {
            format!("{}: {value}", words::ranks(&each.ranks))
        });
    }
    let more = variable.values.len() - parts.len();
    parts.extend((more > 0).then(|| format!("and {more} more")));
    parts.join("; ")
}
