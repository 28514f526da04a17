//! What no honest server would stage: forgeries, rollovers, poor resolvers and odd files.

mod chains;
mod settings;
mod transport;
mod world;
