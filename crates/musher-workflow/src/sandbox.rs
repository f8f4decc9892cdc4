//! A JavaScript engine with nothing to reach the world by, and with limits on what it may use.

use std::{
    cell::RefCell,
    hash::{DefaultHasher, Hash, Hasher},
    rc::Rc,
};

use rquickjs::{
    Context, Ctx, Function, Module, Runtime, Value,
    context::intrinsic::{
        Date, Eval, Json, MapSet, Promise, Proxy, RegExp, RegExpCompiler, TypedArrays,
    },
};

use crate::{
    limits::{Guard, MAX_MEMORY_BYTES, MAX_STACK_BYTES},
    thrown::describe,
};

/// Rejected promises that are remembered while nothing handles them.
const MAX_REJECTIONS: usize = 10_000;

/// All but the clock of `performance` and weak references, which would differ in a replay.
type Language = (Date, Eval, Json, MapSet, Promise, Proxy, RegExp, RegExpCompiler, TypedArrays);

/// What was thrown into promises that nothing has handled so far, by the promise's address.
#[derive(Clone, Default)]
pub(crate) struct Rejections(Rc<RefCell<Vec<(u64, String)>>>);

impl Rejections {
    pub(crate) fn take(&self) -> impl Iterator<Item = String> + use<> {
        self.0.take().into_iter().map(|(_, thrown)| thrown)
    }

    fn track(&self, promise: &Value<'_>, thrown: Value<'_>, is_handled: bool) {
        let mut hasher = DefaultHasher::new();
        promise.hash(&mut hasher);
        let address = hasher.finish();
        if is_handled {
            let mut all = self.0.borrow_mut();
            all.iter().rposition(|it| it.0 == address).map(|at| all.remove(at));
        } else if self.0.borrow().len() < MAX_REJECTIONS {
            let thrown = describe(thrown);
            self.0.borrow_mut().push((address, thrown));
        }
    }
}

/// Calls `work` in a fresh engine.
pub(crate) fn sandboxed<T>(
    guard: &Guard,
    work: impl for<'js> FnOnce(Ctx<'js>, &Rejections) -> T,
) -> Result<T, String> {
    let unusable = |error| format!("the JavaScript engine did not start: {error}");
    let runtime = Runtime::new().map_err(unusable)?;
    runtime.set_memory_limit(MAX_MEMORY_BYTES);
    runtime.set_max_stack_size(MAX_STACK_BYTES);
    let (guard, rejections) = (guard.clone(), Rejections::default());
    runtime.set_interrupt_handler(Some(Box::new(move || guard.has_struck())));
    let tracker = rejections.clone();
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        move |_, promise, thrown, is_handled| tracker.track(&promise, thrown, is_handled),
    )));
    let context = Context::custom::<Language>(&runtime).map_err(unusable)?;
    Ok(context.with(|ctx| work(ctx, &rejections)))
}

/// One of the functions of `prelude.js`.
pub(crate) fn export<'js>(ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Function<'js>> {
    let (prelude, _) =
        Module::declare(ctx.clone(), "prelude", include_str!("prelude.js"))?.eval()?;
    prelude.get(name)
}
