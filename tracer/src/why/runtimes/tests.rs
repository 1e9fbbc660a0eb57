//! The tables, on stacks such as the runtimes have.

use super::java::{Operation, Role, operation_in, role_of};
use super::pattern::fits;
use super::{folded, node, place, python, sign_of_sleep, sign_of_work, user_code};
use crate::stack::{Frame, FrameKind, Name};
use crate::trace::Comm;
use crate::why::diagnosis::KnownCause::{self, *};

/// Frames with ` < ` between them. Each is `KIND!FUNCTION@FILE`, where a path stands for a native frame
/// of that module. A frame without a function has no name, and one with a file is at line 7.
fn frames(text: &str) -> Vec<Frame> {
    let frame = |text: &str| {
        let (kind, rest) = text.split_once('!').unwrap_or(("/lib/libc.so.6", text));
        let (function, file) = rest.split_once('@').map_or((rest, None), |it| (it.0, Some(it.1)));
        let named = serde_json::from_value::<FrameKind>(kind.into()).ok();
        Frame {
            function: (!function.is_empty()).then(|| Name::new(function)),
            module: Some(Name::new(named.map_or(kind, |it| it.module()))),
            file: file.map(Name::new),
            line: file.map(|_| 7),
            kind: named.unwrap_or_default(),
            ..Frame::default()
        }
    };
    text.split(" < ").map(frame).collect()
}

fn own_code(stack: &str) -> Option<String> {
    user_code(&frames(stack)).map(place)
}

fn titles(stack: &str) -> String {
    Vec::from_iter(folded(&frames(stack)).into_iter().map(Frame::title)).join(" ")
}

fn asleep(stack: &str) -> Option<KnownCause> {
    sign_of_sleep(&frames(stack)).map(|(sign, _)| sign.cause)
}

#[test]
fn a_star_stands_for_any_text_and_no_byte_is_used_twice() {
    for (pattern, fitting, other) in [
        ("ab", "ab", "abc"),
        ("ab*", "abc", "cab"),
        ("*ab", "cab", "abc"),
        ("ab*ba", "abba", "aba"),
        ("*a*b*", "xaxbx", "xbxax"),
    ] {
        assert!(fits(fitting.as_bytes(), &[pattern]), "{pattern}");
        assert!(!fits(other.as_bytes(), &[pattern]), "{pattern}");
    }
}

#[test]
fn the_users_code_is_the_innermost_that_no_library_has() {
    for (stack, own) in [
        (
            "poll < python!wait@/usr/lib/python3.11/threading.py < \
             python!get@/app/.venv/lib/python3.12/site-packages/requests/api.py < \
             python!_load@<frozen importlib._bootstrap> < python!fetch@/app/a.py < python!main@/app/b.py",
            "fetch (a.py:7)",
        ),
        ("python!flush@<orm generated wrapper> < python!add@/app/a.py", "add (a.py:7)"),
        ("python!<garbage collection> < python!<module>@<string>", "<module> (<string>:7)"),
        (
            "javascript!pbkdf2Sync@node:internal/crypto/pbkdf2 < \
             javascript!hash@/srv/node_modules/h/index.js < javascript!logIn@/srv/a.js",
            "logIn (a.js:7)",
        ),
        (
            "java!java.lang.Thread.sleep@Thread.java < java!org.postgresql.Driver.run@Driver.java < \
             java!com.shop.Cart$$SpringCGLIB$$0.pay < java!com.shop.Cart$$Lambda$3/0x10.run < \
             java!com.shop.Cart.pay@Cart.java",
            "Cart.pay (Cart.java:7)",
        ),
        ("java!javelin.Main.run", "Main.run"),
        (
            "/srv/a!sync.(*Mutex).Lock@/usr/lib/go/src/sync/mutex.go < \
             /srv/a!github.com/x/y.Get@github.com/x/y@v1.2.0/y.go < \
             /srv/a!github.com/z/w.Put@/home/u/go/pkg/mod/github.com/z/w/w.go < \
             /srv/a!network/store.Load@/src/store/load.go",
            "network/store.Load (load.go:7)",
        ),
        ("ruby!call@/var/lib/gems/3.1.0/gems/rack/a.rb < ruby!show@/app/b.rb", "show (b.rb:7)"),
        ("php!query@/www/vendor/db/a.php < php!show@/www/b.php", "show (b.php:7)"),
    ] {
        assert_eq!(own_code(stack).as_deref(), Some(own));
    }
}

#[test]
fn a_native_program_and_a_librarys_loop_have_no_code_of_the_users_to_name() {
    assert_eq!(own_code("read < /bin/a!main@/src/a.c"), None);
    let in_loop = "python!select@/usr/lib/python3.9/selectors.py < \
                   python!BaseEventLoop.run_forever@/usr/lib/python3.9/asyncio/base_events.py < \
                   python!<module>@/app/a.py";
    assert_eq!(own_code(in_loop), None);
}

#[test]
fn plumbing_is_folded_and_what_the_code_called_is_not() {
    let python = "clock_nanosleep < /bin/python3.11!time_sleep < /bin/python3.11! < \
                  /bin/python3.11!PyObject_Vectorcall < python!key@a.py < \
                  /bin/python3.11!_PyEval_EvalFrameDefault < /lib/sorter.so!sort < \
                  /bin/python3.11!builtin_map < python!main@a.py < /bin/python3.11!Py_RunMain";
    assert_eq!(titles(python), "clock_nanosleep time_sleep key sort main");
    let node = "/bin/node!PKCS5_PBKDF2_HMAC < /bin/node!Builtins_CallApiCallback < \
                javascript!logIn@a.js < /bin/node!Builtins_JSEntry < /bin/node!uv_run";
    assert_eq!(titles(node), "PKCS5_PBKDF2_HMAC logIn");
    let java = "/j/libjvm.so!Unsafe_Park < jit! < java!A.b < java!A$$Lambda$1/0x1.run < \
                java!java.lang.Thread.run < jit! < /j/libjvm.so!JavaCalls::call_helper";
    assert_eq!(titles(java), "Unsafe_Park A.b java.lang.Thread.run");
}

#[test]
fn nothing_is_folded_in_a_stack_that_has_no_frame_of_the_language() {
    let stack = "read < /bin/python3!_PyEval_EvalFrameDefault < /bin/python3!Py_RunMain";
    assert_eq!(titles(stack), "read _PyEval_EvalFrameDefault Py_RunMain");
}

#[test]
fn a_wait_has_the_cause_that_its_stack_shows_and_a_like_stack_has_none() {
    const LOCKS: &str = "java!java.util.concurrent.locks";
    for (cause, stack, like) in [
        (Gil, "pthread_cond_timedwait < /p!take_gil.lto_priv.0", "sem_wait < /p!acquire_timed"),
        (
            Gil,
            "pthread_cond_timedwait < /p! < python!f@a.py < /p!_PyEval_EvalFrameDefault",
            "pthread_cond_timedwait < /extension.so! < /p!_PyEval_EvalFrameDefault",
        ),
        (
            Gil,
            "pthread_cond_timedwait < /p! < /p!PyEval_RestoreThread",
            "sem_wait < /p! < /p!_PyEval_EvalFrameDefault",
        ),
        (JavaMonitor, "/j!ObjectMonitor::EnterI(JavaThread*)", "/j!ObjectMonitor::wait(long)"),
        (
            JavaLock,
            &format!("{LOCKS}.LockSupport.park < {LOCKS}.ReentrantLock.lock"),
            &format!("{LOCKS}.AbstractQueuedSynchronizer$ConditionObject.await"),
        ),
        (
            JavaLock,
            &format!("{LOCKS}.ReentrantReadWriteLock$ReadLock.lockInterruptibly"),
            &format!("{LOCKS}.ReentrantLock.lock < java!sun.nio.ch.NioSocketImpl.accept"),
        ),
        (
            GoMutex,
            "runtime.gopark < runtime.semacquire1 < internal/sync.(*Mutex).lockSlow",
            "runtime.futex < runtime.lock2 < runtime.semacquire1 < sync.(*Mutex).lockSlow",
        ),
        (GoChannel, "runtime.gopark < runtime.selectgo", "runtime.gopark < runtime.netpollblock"),
        (
            StopTheWorld,
            "/j!SafepointSynchronize::block(JavaThread*) < /j!ObjectMonitor::enter(JavaThread*)",
            "/j!VMThread::wait_for_operation()",
        ),
    ] {
        assert_eq!((asleep(stack), asleep(like)), (Some(cause), None), "{stack}");
        assert!(sign_of_work(&frames(stack)).is_none(), "{stack}");
    }
}

#[test]
fn a_collector_that_stops_the_program_is_told_from_one_that_runs_beside_it() {
    let found = |stack| sign_of_work(&frames(stack)).map(|(it, _)| (it.cause, it.is_concurrent));
    for (stack, cause) in [
        ("/p! < python!<garbage collection> < python!f@a.py", Some((Collection, false))),
        ("/n!v8::internal::Heap::CollectGarbage(int)", Some((Collection, false))),
        ("/n!v8::internal::ConcurrentMarking::RunMajor(bool)", Some((Collection, true))),
        ("/n!v8::internal::IncrementalMarking::StepSizeToMakeProgress()", None),
        ("/g!runtime.gcDrainN < /g!runtime.gcAssistAlloc1", Some((Collection, false))),
        ("/g!runtime.gcDrain < /g!runtime.gcBgMarkWorker.func2", Some((Collection, true))),
        ("/g!runtime.tracebackothers < /g!runtime.Stack.func1", Some((StopTheWorld, false))),
        ("/g!runtime.traceback < /g!runtime.Stack.func1", None),
    ] {
        assert_eq!(found(stack), cause, "{stack}");
    }
}

#[test]
fn the_jvms_operation_is_the_innermost_class_of_one() {
    let under = |inner: &str| {
        operation_in(&frames(&format!("{inner} < VM_Operation::evaluate() < VMThread::run()")))
    };
    let collection = Operation::Collection("VM_G1CollectFull".into());
    assert_eq!(under("VM_G1CollectFull::doit()"), Some(collection));
    let other = Operation::Other("VM_GC_HeapInspection".into());
    assert_eq!(under("VM_GC_HeapInspection::doit()"), Some(other));
    assert_eq!(under("SafepointSynchronize::begin()"), Some(Operation::Stopping));
    assert_eq!(under("sem_wait"), None);
    let roles = ["VM Thread", "GC Thread#11", "G1 Conc#0", "VM Periodic Tas"];
    assert_eq!(
        roles.map(|name| role_of(&Comm::new(name.as_bytes()))),
        [Some(Role::Coordinator), Some(Role::Collector), Some(Role::Helper), None]
    );
}

#[test]
fn only_libuvs_worker_is_of_its_pool() {
    let is_of_pool =
        |comm: &str, stack| node::is_of_pool(&Comm::new(comm.as_bytes()), &frames(stack));
    assert!(is_of_pool("node", "read < /bin/node!worker") && is_of_pool("libuv-worker", "read"));
    assert!(!is_of_pool("node", "read < /bin/other!worker"));
    assert!(is_of_pool("node", "read < /lib/libuv.so.1! < start_thread < clone3"));
    assert!(!is_of_pool("node", "read < /lib/libuv.so.1! < /bin/node!main < __libc_start_main"));
}

#[test]
fn an_import_is_of_the_module_that_the_users_code_asked_for() {
    const LOAD: &str = "python!_find_and_load@<frozen importlib._bootstrap>";
    const BODY: &str = "python!<module>@";
    const PACKAGES: &str = "/usr/lib/python3/dist-packages";
    let module = |stack: String| python::import_in(&frames(&stack)).map(|it| it.module);
    let library = format!(
        "{BODY}{PACKAGES}/numpy/core.py < {LOAD} < {BODY}{PACKAGES}/pandas/io/__init__.py < {LOAD}"
    );
    let own = format!("{BODY}/app/settings.py < {LOAD} < {BODY}/app/main.py");
    assert_eq!(module(format!("{library} < {own}")), Some(Some("pandas.io".into())));
    assert_eq!(module(library), Some(Some("pandas.io".into())));
    assert_eq!(module(format!("read < {own}")), Some(Some("settings".into())));
    assert_eq!(module(format!("stat < {LOAD} < {own}")), Some(None));
    assert_eq!(module(format!("{BODY}/app/main.py")), None);
    assert_eq!(module(format!("python!serve_forever@/lib/python3.9/a.py < {own}")), None);
}
