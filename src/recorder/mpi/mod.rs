pub mod abi;
pub mod arguments;
pub mod constants;
pub mod functions;
pub mod library;
pub mod queries;
pub mod routes;
pub mod signature;
