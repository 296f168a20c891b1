//! The tables of earlier releases, which users' core files hold. These readers are frozen.

mod lane;
mod layout;
mod records;
mod table_1;
mod table_7;

pub use table_1::Table1;
pub use table_7::Table7;
