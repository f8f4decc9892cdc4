use std::{env, fs, io, os::unix::process::CommandExt, path::Path, time::Duration};

use musher_host::{Ending, Exit, Program, is_kept, raise_open_file_limit};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process_group, setrlimit};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::support::*;

fn pid_in(file: impl AsRef<Path>) -> u32 {
    fs::read_to_string(file).unwrap().trim().parse().unwrap()
}

#[tokio::test]
async fn a_program_gets_its_arguments_folder_environment_and_input() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("here"), "file").unwrap();
    let script = r#"echo "$0|$1|$A|${B-unset}"; cat here - ; echo oops >&2; exit 3"#;
    let program = bash(script).args(["a b", ""]).current_dir(folder.path()).stdin("\0input");
    let output = run(program.env("A", "1").env("B", "2").env_remove("B")).await;
    assert_eq!(output.stdout, b"a b||1|unset\nfile\0input");
    assert_eq!((output.code(), output.stderr), (Some(3), b"oops\n".to_vec()));
}

#[tokio::test]
async fn large_input_and_output_neither_deadlock_nor_pass_the_limit() {
    let output = run(Program::new("cat").stdin(vec![7; 5 << 20])).await;
    assert!(output.is_success() && output.is_truncated);
    assert_eq!(output.stdout, vec![7; 1 << 20]);
    assert!(run(Program::new("true").stdin(vec![7; 5 << 20])).await.is_success());
}

#[tokio::test]
async fn a_program_that_cannot_start_says_why() {
    let error = async |program: Program| program.spawn().await.unwrap_err();
    let missing = error(Program::new("no-such-program")).await;
    assert_eq!(missing.kind(), io::ErrorKind::NotFound);
    assert!(missing.to_string().contains("cannot run `no-such-program`"));
    let nowhere = error(bash("true").current_dir("/no/such/folder")).await;
    assert!(nowhere.to_string().contains("cannot enter /no/such/folder"));
    assert!(error(bash("echo \0")).await.to_string().contains("NUL"));
}

#[tokio::test]
async fn a_series_shares_a_keeper_and_nothing_else() {
    let series = Program::new("bash").arg("-c").env_remove("HOME").in_series();
    let script = r#"echo $PPID; echo "$PWD|${A-unset}|${HOME-unset}|$(cat)" >&2"#;
    let step = |folder: &str| series.clone().arg(script).current_dir(folder);
    let first = run(step("/").env("A", "1").stdin("one")).await;
    let second = run(step("/dev").stdin("two")).await;
    let third = run(step("/").env("A", "3")).await;
    assert_eq!([&second.stdout, &third.stdout], [&first.stdout; 2]);
    let said = [first, second, third].map(|it| String::from_utf8(it.stderr).unwrap());
    assert_eq!(said, ["/|1|unset|one\n", "/dev|unset|unset|two\n", "/|3|unset|\n"]);
}

#[tokio::test]
async fn a_later_program_of_a_series_leaves_nothing_running_either() {
    let folder = folder_with_fifo().await;
    let series = Program::new("bash").arg("-c").current_dir(folder.path()).in_series();
    let step = |script: &str| series.clone().arg(script);
    let keeper = stdout(step("echo $PPID")).await;

    let cancel = CancellationToken::new();
    let stop = async { (Lifeline::wait_in(folder.path()).await, cancel.cancel()).0 };
    let (output, lifeline) = tokio::join!(step(STUBBORN).output(LONG, 0, &cancel), stop);
    assert_eq!((output.unwrap().ending, lifeline.is_held()), (Ending::Cancelled, false));
    assert_ne!(stdout(step("echo $PPID")).await, keeper);

    let leave = step("exec 3>alive; sleep 999 & printf x >&3");
    let (_, lifeline) = tokio::join!(run(leave), Lifeline::wait_in(folder.path()));
    assert!(!lifeline.is_held());
}

#[tokio::test]
async fn death_by_a_signal_is_128_plus_the_signal() {
    assert_eq!(run(bash("kill -TERM $$")).await.code(), Some(143));
    assert_eq!(stdout(bash("yes | head -1; echo ${PIPESTATUS[0]}")).await, "y\n141\n");
}

#[tokio::test]
async fn a_program_has_no_input_terminal_pager_or_editor() {
    let script = "cat; (: </dev/tty) 2>/dev/null || echo no terminal; git var GIT_PAGER
        git var GIT_EDITOR; (: <&3) 2>/dev/null || echo no files";
    assert_eq!(stdout(bash(script)).await, "no terminal\ncat\ntrue\nno files\n");
}

#[tokio::test]
async fn a_leftover_does_not_delay_the_exit_and_lives_until_the_stop() {
    let folder = folder_with_fifo().await;
    let script = "exec 3>alive; sleep 999 & printf x >&3; echo ok";
    let (mut process, output) = bash(script).current_dir(folder.path()).spawn().await.unwrap();
    let lifeline = Lifeline::wait_in(folder.path()).await;
    let mut text = Vec::new();
    let exit = output.read_during(process.wait(), |bytes| text.extend(bytes)).await.unwrap();
    assert_eq!((exit, text), (Exit { code: 0, has_leftovers: true }, b"ok\n".to_vec()));
    assert!(lifeline.is_held());
    process.stop(LONG).await;
    assert!(!lifeline.is_held());
}

#[tokio::test]
async fn a_stop_leaves_no_survivor_and_no_zombie() {
    let folder = folder_with_fifo().await;
    let script = format!("echo $PPID >keeper; echo $$ >shell; {STUBBORN}");
    let (mut process, _output) = bash(&script).current_dir(folder.path()).spawn().await.unwrap();
    let lifeline = Lifeline::wait_in(folder.path()).await;
    process.stop(Duration::from_millis(10)).await;
    assert!(!lifeline.is_held());
    assert_eq!(process.wait().await.unwrap().code, 137);
    for name in ["keeper", "shell"] {
        let pid = Pid::from_raw(pid_in(folder.path().join(name)).cast_signed()).unwrap();
        assert!(rustix::process::test_kill_process(pid).is_err(), "{name}");
    }
}

#[tokio::test]
async fn a_stop_lets_a_program_clean_up_first() {
    let folder = folder_with_fifo().await;
    let script = "trap 'exit 9' TERM; printf x >alive; while :; do :; done";
    let (mut process, _output) = bash(script).current_dir(folder.path()).spawn().await.unwrap();
    Lifeline::wait_in(folder.path()).await;
    process.stop(LONG).await;
    assert_eq!(process.wait().await.unwrap().code, 9);
}

#[tokio::test]
async fn dropping_a_process_kills_everything() {
    let folder = folder_with_fifo().await;
    let running = bash(STUBBORN).current_dir(folder.path()).spawn().await.unwrap();
    let lifeline = Lifeline::wait_in(folder.path()).await;
    drop(running);
    lifeline.wait_until_let_go().await;
}

#[tokio::test]
async fn a_time_limit_or_a_cancellation_cuts_a_program_off() {
    let cancel = CancellationToken::new();
    let output = bash("sleep 999").output(Duration::ZERO, 0, &cancel).await.unwrap();
    assert_eq!((output.ending, output.code()), (Ending::TimedOut, None));

    let folder = folder_with_fifo().await;
    let program = bash(&format!("echo so far; {STUBBORN}")).current_dir(folder.path());
    let (output, lifeline) = tokio::join!(program.output(LONG, 100, &cancel), async {
        let lifeline = Lifeline::wait_in(folder.path()).await;
        cancel.cancel();
        lifeline
    });
    let output = output.unwrap();
    assert_eq!((output.ending, output.stdout), (Ending::Cancelled, b"so far\n".to_vec()));
    assert!(!lifeline.is_held());
}

#[tokio::test]
async fn only_the_death_of_its_keeper_is_an_error_and_it_does_not_hang() {
    assert!(run(bash("kill -TERM $PPID; kill -INT $PPID")).await.is_success());
    let lost = bash("kill -KILL $PPID").output(LONG, 0, &CancellationToken::new()).await;
    assert!(lost.unwrap_err().to_string().contains("was killed"));
}

#[tokio::test]
#[ignore = "a stand-in for Musher, started by another test"]
async fn stand_in_whose_binary_is_removed() {
    assert_is_stand_in();
    if cfg!(target_os = "linux") {
        fs::remove_file(env::current_exe().unwrap()).unwrap();
    }
    run(bash(STUBBORN)).await;
}

#[tokio::test]
async fn nothing_outlives_a_musher_whose_whole_process_group_is_killed() {
    for signal in [Signal::KILL, Signal::TERM] {
        let folder = folder_with_fifo().await;
        let binary = copy_of_this_binary(folder.path()).await;
        let name = "processes::stand_in_whose_binary_is_removed";
        let mut musher = stand_in(&binary, name, folder.path()).process_group(0).spawn().unwrap();
        let lifeline = Lifeline::wait_in(folder.path()).await;
        assert!(lifeline.is_held());
        kill_process_group(Pid::from_child(&musher), signal).unwrap();
        musher.wait().unwrap();
        lifeline.wait_until_let_go().await;
    }
}

#[tokio::test]
async fn a_daemon_that_a_program_starts_counts_as_kept() {
    let folder = folder_with_fifo().await;
    let script = "(setsid sh -c 'echo $$ >daemon; printf x >alive; exec sleep 999' &)";
    let (mut process, _output) = bash(script).current_dir(folder.path()).spawn().await.unwrap();
    Lifeline::wait_in(folder.path()).await;
    process.wait().await.unwrap();
    assert!(is_kept(pid_in(folder.path().join("daemon"))));
    process.stop(Duration::ZERO).await;
    assert!(is_kept(pid_in(folder.path().join("daemon"))), "a process that has gone");
    // In a sandbox, the first process is a keeper.
    let is_sandboxed = fs::read("/proc/1/comm").is_ok_and(|name| name == b"mshr-keeper\n");
    assert_eq!(is_kept(1), is_sandboxed);
}

#[tokio::test]
#[ignore = "a stand-in for Musher, started by another test"]
async fn stand_in_with_a_secret_and_a_raised_limit() {
    assert_is_stand_in();
    let limit = Rlimit { current: Some(200), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit).unwrap();
    raise_open_file_limit();
    assert!(getrlimit(Resource::Nofile).current > Some(200));
    assert_eq!(stdout(bash("ulimit -Sn")).await, "200\n");

    let script = format!("env; cat /proc/{{$PPID,{}}}/environ || true", std::process::id());
    let seen = stdout(bash(&script).withhold(&["SECRET".into()])).await;
    assert!(seen.contains("SECRET_NOT=plain") && !seen.contains("hunter2"));
    assert_eq!(env::var("SECRET").unwrap(), "hunter2");
}

#[test]
fn a_program_gets_the_original_file_limit_and_cannot_find_a_withheld_variable() {
    let name = "processes::stand_in_with_a_secret_and_a_raised_limit";
    let mut musher = stand_in(&env::current_exe().unwrap(), name, &env::temp_dir());
    musher.env("SECRET", "hunter2").env("SECRET_NOT", "plain");
    assert!(musher.status().unwrap().success());
}
