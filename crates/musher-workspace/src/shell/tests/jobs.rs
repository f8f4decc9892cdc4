use musher_protocol::Mode;

use super::*;
use crate::shell::jobs::{MAX_BACKGROUND_JOBS, MAX_ENDED_JOBS};

#[tokio::test]
async fn a_job_gives_each_line_once_and_then_its_exit_code() {
    let project = gated(Project::new()).await;
    let agent = project.agent();
    as_user(&project.path(""), "mkfifo second").await;
    let job = start_job(&agent, "cat gate; echo one; cat second; echo two").await;
    open_gate(&project).await;
    let first = loop {
        let text = agent.ok("job_output", with(job.clone(), "wait_s", 0.01)).await;
        if !text.starts_with("[No output]") {
            break text;
        }
    };
    assert!(first.starts_with("one\n[Still running as job-") && first.contains(" s so far"));
    as_user(&project.path(""), ": >second").await;
    let rest = agent.ok("job_output", with(job.clone(), "wait_s", 1e9)).await;
    assert_eq!(rest, "two\n[Exit code 0]");
    assert_eq!(agent.ok("job_output", with(job, "offset", 0)).await, "one\ntwo\n[Exit code 0]");
}

#[tokio::test]
async fn a_slow_command_becomes_a_job() {
    let project = Project::with_settings(|settings| settings.limits.background_after_s = 0.01);
    let (agent, project) = (project.agent(), gated(project).await);
    let output = agent.output("bash", command("cat gate; exit 3")).await;
    assert_eq!((output.is_error, output.command.unwrap().exit_code), (false, None));
    open_gate(&project).await;
    let end = agent.error("job_output", with(job_in(&output.text), "wait_s", 600)).await;
    assert!(end.ends_with("[Exit code 3]"));
}

#[tokio::test]
async fn detaching_ends_the_wait_but_only_job_kill_ends_the_command() {
    let project = gated(Project::new()).await;
    let (agent, script) = (project.agent(), format!("{HOLD}; cat gate; sleep 999"));
    let (text, ()) = tokio::join!(agent.ok("bash", command(&script)), async {
        open_gate(&project).await;
        agent.signals.detach.cancel();
    });
    let waited = agent.ok("job_output", with(job_in(&text), "wait_s", 600)).await;
    assert!(waited.contains("Still running") && is_held(&project));
    assert!(agent.ok("job_kill", job_in(&text)).await.contains("has been ended"));
    assert!(!is_held(&project));
}

#[tokio::test]
async fn leftovers_belong_to_their_agent_until_it_is_released() {
    for mode in [Mode::Auto, Mode::Yolo] {
        let project = Project::new();
        let (agent, other) = (project.agent().in_mode(mode), project.agent());
        let output = agent.output("bash", command(&format!("{HOLD}; sleep 999 & echo ok"))).await;
        assert!(output.text.starts_with("ok\n[It exited, and left processes running as job-"));
        assert_eq!(output.command.unwrap().exit_code, Some(0));

        let job = job_in(&output.text);
        assert!(other.error("job_kill", job.clone()).await.contains("Your jobs: none"));
        project.toolbox.release(other.id).await;
        assert!(is_held(&project));
        project.toolbox.release(agent.id).await;
        assert!(!is_held(&project));
        assert!(agent.error("job_output", job).await.contains("ends with that agent"));
    }
}

#[tokio::test]
async fn closing_ends_every_job() {
    let project = Project::new();
    for _ in 0..2 {
        project.agent().ok("bash", command(&format!("{HOLD}; sleep 999 &"))).await;
    }
    assert!(is_held(&project));
    project.toolbox.close().await;
    assert!(!is_held(&project));
}

#[tokio::test]
async fn running_and_ended_jobs_are_capped() {
    let project = Project::new();
    let (agent, mut jobs) = (project.agent(), Vec::new());
    for _ in 0..MAX_BACKGROUND_JOBS {
        jobs.push(start_job(&agent, "sleep 999").await);
    }
    let refusal = agent.error("bash", with(command("true"), "background", true)).await;
    assert_eq!(job_in(&refusal), jobs[0]);
    agent.ok("bash", command("true")).await;

    for job in &jobs {
        agent.ok("job_kill", job.clone()).await;
    }
    agent.ok("job_kill", start_job(&agent, "sleep 999").await).await;
    agent.ok("bash", command("true")).await;
    let forgotten = agent.error("job_output", jobs[0].clone()).await;
    assert_eq!(forgotten.matches("sleep 999").count(), MAX_ENDED_JOBS);
}

#[tokio::test]
async fn an_agents_running_jobs_are_listed_until_they_end() {
    let project = Project::new();
    let agent = project.agent().in_mode(musher_protocol::Mode::Yolo);
    let job = start_job(&agent, "sleep 999\necho done").await;
    let line = format!("{}: sleep 999", job["job_id"].as_str().unwrap());
    assert_eq!(project.toolbox.running_jobs(agent.id), [line]);
    assert!(project.toolbox.running_jobs(project.agent().id).is_empty());
    agent.output("job_kill", job).await;
    assert!(project.toolbox.running_jobs(agent.id).is_empty());
}
