//! AWS's lists, which come in pages.

/// Every item of every page of a request. The SDK's paginators share no trait.
macro_rules! list_all {
    ($request:expr) => {
        $request.into_paginator().items().send().try_collect()
    };
}
pub(crate) use list_all;
