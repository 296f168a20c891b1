//! Runs the book's unit tests. The rest of the recorder defines MPI's functions, and is tested as a preload.

#![allow(dead_code, unused_imports)]

mod book;
mod table;
