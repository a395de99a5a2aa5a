mod checkpoints;
mod model;
mod rules;
