//! Sprag's clients for model APIs.
