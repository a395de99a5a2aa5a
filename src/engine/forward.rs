//! Async methods of DataFusion's traits, without what `#[async_trait]` costs to compile.
//!
//! It boxes a future under bounds on lifetimes, where rustc doesn't cache that a type is `Send`.
//! Proving that again for an `Expr` or a plan takes about five seconds for each method. These
//! methods have the same signatures, but box the future of an inherent one, free of such bounds.

/// In a trait's `impl`: the method `$name`, which awaits `$type::$own`.
macro_rules! forward_async {
    ($type:ty, scan => $own:ident) => {
        forward_async!($type, scan => $own<'a, 'b, 'c>(
            session: &'a dyn datafusion::catalog::Session,
            projection: Option<&'b Vec<usize>>,
            filters: &'c [datafusion::logical_expr::Expr],
            limit: Option<usize>
        ) -> std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>);
    };
    ($type:ty, $name:ident => $own:ident<$($life:lifetime),+>($($arg:ident: $of:ty),+) -> $ok:ty) => {
        fn $name<'this, $($life,)+ 'future>(
            &'this self,
            $($arg: $of),+
        ) -> futures::future::BoxFuture<'future, datafusion::error::Result<$ok>>
        where
            'this: 'future,
            $($life: 'future,)+
        {
            // The type of the last argument implies the bounds.
            fn boxed<'this, $($life,)+ 'future>(
                this: &'this $type,
                $($arg: $of,)+
                _: Option<&'future (&'this (), $(&$life (),)+)>,
            ) -> futures::future::BoxFuture<'future, datafusion::error::Result<$ok>> {
                Box::pin(futures::TryFutureExt::err_into(this.$own($($arg),+)))
            }
            boxed(self, $($arg,)+ None)
        }
    };
}

pub(crate) use forward_async;
