package services

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// Every transition is in this file, or for a schedule in schedule.go. An event records what happened or what is wanted;
// settle then moves each service that it touched one step toward what is wanted.

// killGrace is how long a shutdown waits for a process that KILL does not end.
const killGrace = 3 * time.Second

// drainGrace is how long a piped service that stops for good has to end by itself.
const drainGrace = 2 * time.Second

func (m *Machine) dispatch(event Event) {
	switch e := event.(type) {
	case Apply:
		m.apply(e)
	case Want:
		if s := m.services[e.Name]; s != nil && !s.removed && !m.closing {
			m.want(s, e)
		}
	case Send:
		if s := m.services[e.Name]; s != nil && s.process.pid != 0 {
			m.send(s, e)
		}
	case Recall:
		m.recall(e.Records)
	case PauseProfile:
		m.paused[e.Profile] = e.Paused
	case Shutdown:
		m.closing = true
		for _, s := range m.services {
			m.holdAlso(s, s.spec.After)
		}
		m.touchAll()
	case ClockSet:
		for _, name := range m.Names() {
			if s := m.services[name]; s.state == Scheduled {
				m.touch(s)
			}
		}
	case Tick:
		for s := m.deadlines.due(m.now); s != nil; s = m.deadlines.due(m.now) {
			m.touch(s)
			m.expire(s)
		}
	case Spawned:
		if s := m.current(e.Run); s != nil {
			m.spawned(s, e.PID)
		} else {
			m.emit(Signal{Name: e.Run.Name, PID: e.PID, Signal: syscall.SIGKILL, Group: true})
		}
	case Checked:
		if s := m.current(e.Run); s != nil {
			m.checked(s, e.Problem)
		}
	case Exited:
		if s := m.current(e.Run); s != nil {
			m.exited(s, e.Exit)
		}
	}
}

func (m *Machine) settle(s *service) {
	withdrawal := m.withdrawal(s)
	wasWithdrawn, wasBlocked := s.withdrawn, s.blocked
	s.withdrawn, s.blocked = withdrawal != "", false
	down := m.closing || !s.wanted
	if !s.wanted && !s.state.active() {
		s.cameUp = false
	}

	switch s.state {
	case Starting, Running, Done:
		if early := s.spec.Stop.Last && m.closing && !m.lastStage; s.withdrawn && s.holders == 0 && !early {
			m.halt(s, withdrawal)
		} else if !s.withdrawn && s.renew != "" {
			m.halt(s, s.renew)
		}
	case Stopping:
	case Failed:
		if !s.wanted {
			m.enter(s, Stopped, withdrawal)
		}
	case Backoff:
		if s.withdrawn {
			m.enter(s, Stopped, withdrawal)
		}
	case Waiting, Stopped, Scheduled:
		if down {
			m.dropPlan(s)
			m.enter(s, Stopped, withdrawal)
		} else {
			m.approach(s)
		}
	}

	if s.withdrawn != wasWithdrawn || s.blocked != wasBlocked {
		m.touchDependents(s)
	}
	if !s.state.active() && s.holders == 0 {
		m.release(s)
		if s.removed {
			m.forget(s)
		}
	}
}

// approach takes a wanted service that has no process one step toward running.
func (m *Machine) approach(s *service) {
	scheduled := s.spec.Schedule != nil
	switch reason, blocked := m.unmet(s); {
	case scheduled && !s.plan.due:
		m.awaitRun(s)
	case scheduled && blocked:
		s.failures++
		m.endRun(s, "could not start: it "+reason, 1, true)
	case reason != "":
		s.blocked = blocked
		m.enter(s, Waiting, reason)
	default:
		m.launch(s)
	}
}

func (m *Machine) want(s *service, e Want) {
	defer m.touch(s)
	m.touchDependents(s)
	wasWanted := s.wanted
	s.wanted, s.once = e.Action != ActionDown, e.Action == ActionOnce
	if e.Action == ActionUp && wasWanted && (s.state == Starting || s.state == Running) {
		m.raiseNeeds(s, make(map[*service]bool))
		return
	}
	s.why = e.Reason
	if s.wanted {
		m.raiseNeeds(s, make(map[*service]bool))
		m.resetBackoff(s, e.Action == ActionRestart)
	}
	// Starting a stopped schedule only turns it on again.
	if s.wanted && s.spec.Schedule != nil && !s.plan.due && (wasWanted || e.Action != ActionUp) {
		m.beginRun(s, e.Reason)
	}
}

// resetBackoff clears the restart history, so that the service starts without delay. With replace, a
// process that it has is replaced, and a oneshot that is done runs again.
func (m *Machine) resetBackoff(s *service, replace bool) {
	s.pace, s.failuresInRow = pace{}, 0
	switch {
	case s.state == Backoff || s.state == Failed:
		m.enter(s, Stopped, s.why)
	case s.state == Stopping, replace && s.state.active(), s.state == Done && !s.spec.Oneshot:
		s.renew = s.why
	}
}

func (m *Machine) launch(s *service) {
	m.hold(s)
	s.renew, s.process = "", process{spec: s.spec, started: m.now}
	if len(s.spec.Process.Command) == 0 {
		m.note(s, KindReady, false, "done: it has nothing to run at the start")
		m.enter(s, Done, "it has nothing to run at the start")
		return
	}
	m.enter(s, Starting, s.why)
	m.spawn(s, s.spec.Process.Command, s.spec.Ready, s.spec.Ready.Timeout)
}

func (m *Machine) spawn(s *service, command []string, ready Ready, timeout time.Duration) {
	m.lastRun++
	s.process.seq = m.lastRun
	spawn := Spawn{Run: s.run(), Spec: s.process.spec, Command: command, Ready: ready}
	if s.process.finishing {
		spawn.Grace = m.grace(s, syscall.SIGTERM)
	}
	m.emit(spawn)
	if timeout > 0 {
		m.deadlines.set(s, m.now.Add(timeout))
	}
}

func (m *Machine) spawned(s *service, pid int) {
	p := &s.process
	p.pid = pid
	if p.finishing {
		if p.killed {
			m.signal(s, syscall.SIGKILL, true)
		}
		return
	}
	p.started = m.now
	m.note(s, KindStart, false, "started: "+s.why)
	switch {
	case s.state == Stopping:
		m.askToStop(s)
	case !p.spec.Oneshot && !p.spec.Ready.Awaited():
		m.enterRunning(s)
	}
}

func (m *Machine) enterRunning(s *service) {
	m.enter(s, Running, s.why)
	if s.process.misses == 0 {
		s.process.healthyAt = m.now
	}
	if health := s.process.spec.Health; health != nil {
		m.deadlines.set(s, m.now.Add(health.Interval))
	}
}

func (m *Machine) checked(s *service, problem string) {
	p := &s.process
	switch {
	case s.state == Starting && problem != "":
		p.lastMiss, s.reason = problem, "not ready yet: "+problem
	case s.state == Starting:
		m.note(s, KindReady, false, "ready")
		m.enterRunning(s)
	case s.state != Running || p.spec.Health == nil:
	case problem == "":
		p.misses = 0
		m.enterRunning(s)
	case p.misses+1 < p.spec.Health.Failures:
		p.misses++
		m.enterRunning(s)
		s.reason = fmt.Sprintf("missed %d of %d health checks: %s", p.misses, p.spec.Health.Failures, problem)
	default:
		p.misses++
		m.fault(s, fmt.Sprintf("failed its health check %d times: %s", p.misses, problem))
	}
}

// expire acts on a deadline that has come.
func (m *Machine) expire(s *service) {
	p := &s.process
	switch s.state {
	case Starting:
		fault := fmt.Sprintf("was not ready after %s", p.spec.Ready.Timeout)
		if p.spec.Oneshot {
			fault = fmt.Sprintf("had not ended after %s", p.spec.Ready.Timeout)
		} else if p.lastMiss != "" {
			fault += ": " + p.lastMiss
		}
		m.fault(s, fault)
	case Running:
		m.emit(Probe{Run: s.run(), Spec: p.spec})
	case Backoff:
		s.restarts++
		m.enter(s, Stopped, s.why)
	case Stopping:
		if p.draining {
			m.signalStop(s)
		} else {
			m.kill(s)
		}
	case Waiting, Stopped, Scheduled, Done, Failed:
	}
}

// fault stops a service that misbehaves.
func (m *Machine) fault(s *service, fault string) {
	s.process.fault = fault
	m.note(s, KindUnhealthy, true, fault)
	m.halt(s, fault)
}

// halt begins to stop an active service.
func (m *Machine) halt(s *service, reason string) {
	p := &s.process
	p.asked = true
	switch {
	case s.state != Done:
		if p.fault == "" {
			m.note(s, KindStop, false, "stopping: "+reason)
		}
		m.enter(s, Stopping, reason)
		m.emit(Cancel{Run: s.run()})
		if p.draining = p.spec.Piped && p.pid != 0 && (m.closing || s.removed); p.draining {
			m.emit(EndInput{Name: s.spec.Name})
			m.deadlines.set(s, m.now.Add(drainGrace))
		} else {
			m.signalStop(s)
		}
	case p.spec.Oneshot && p.spec.Finish != nil:
		m.finish(s, reason)
	default:
		m.rest(s, Stopped, reason)
	}
}

func (m *Machine) signalStop(s *service) {
	s.process.draining = false
	m.deadlines.set(s, m.now.Add(s.process.spec.Stop.Timeout))
	m.askToStop(s)
}

// askToStop signals only the main process, so that it can drain its children; they get the signal
// when it has ended. CONT follows, or a suspended process would never see the request.
func (m *Machine) askToStop(s *service) {
	switch {
	case s.process.pid == 0:
	case s.process.killed:
		m.signal(s, syscall.SIGKILL, true)
	default:
		stop := s.process.spec.Stop.Signal
		m.emit(Signal{Name: s.spec.Name, PID: s.process.pid, Signal: stop, Grace: m.grace(s, stop)})
		m.signal(s, syscall.SIGCONT, false)
	}
}

// send passes on an operator's signal. One that is meant to end the process is a stop for what that has started.
func (m *Machine) send(s *service, e Send) {
	p := &s.process
	p.restartAsked = p.restartAsked || e.Restart
	if !uncatchable(e.Signal) && (e.Restart || e.Signal == p.spec.Stop.Signal) {
		m.emit(Signal{Name: s.spec.Name, PID: p.pid, Signal: e.Signal, Grace: m.grace(s, e.Signal)})
	} else {
		m.signal(s, e.Signal, false)
	}
}

func uncatchable(signal syscall.Signal) bool {
	return signal == syscall.SIGKILL || signal == syscall.SIGSTOP
}

// grace returns what a service's other processes get when its main process has ended on a stop. A group that is
// kept gets none until the shutdown, and then only if there is no finish command, whose job that may be. It then
// gets TERM, as under s6: the stop signal is the main process's own, and may mean something else to the others.
func (m *Machine) grace(s *service, signal syscall.Signal) Grace {
	spec := s.process.spec
	switch {
	case spec.Process.KeepGroup && (!m.closing || spec.Finish != nil):
		return Grace{}
	case spec.Process.KeepGroup:
		signal = syscall.SIGTERM
	case s.process.finishing:
		return Grace{signal, cmp.Or(spec.Finish.Timeout, spec.Stop.Timeout)}
	}
	return Grace{signal, cmp.Or(spec.Stop.LeftoverTimeout, spec.Stop.Timeout)}
}

func (m *Machine) kill(s *service) {
	p := &s.process
	if p.killed && (m.closing || p.pid == 0) {
		m.note(s, KindFailed, true, "abandoned: it did not end when it was killed")
		m.afterRun(s, false)
		return
	}
	if !p.killed {
		p.killed = true
		m.note(s, KindStop, true, "killed: it did not end in time")
		m.emit(Cancel{Run: s.run()})
	}
	m.askToStop(s)
	m.deadlines.set(s, m.now.Add(killGrace))
}

func (m *Machine) signal(s *service, signal syscall.Signal, group bool) {
	if signal == syscall.SIGSTOP || signal == syscall.SIGCONT {
		s.process.paused = signal == syscall.SIGSTOP
	}
	group = group || (s.process.spec.Process.Proxied && (uncatchable(signal) || signal == syscall.SIGCONT))
	m.emit(Signal{Name: s.spec.Name, PID: s.process.pid, Signal: signal, Group: group})
}

func (m *Machine) exited(s *service, exit Exit) {
	p := &s.process
	if p.finishing {
		if exit.Problem != "" {
			m.note(s, KindFailed, true, "its finish command "+exit.String())
		}
		giveUp := p.spec.Finish.GiveUpCode
		m.afterRun(s, giveUp != 0 && exit.Code == giveUp)
		return
	}
	if p.pid == 0 && p.asked && p.fault == "" {
		m.afterRun(s, false) // Called off before it began.
		return
	}
	exit.At = m.now
	s.lastExit = &exit
	s.exits = append(s.exits[max(len(s.exits)+1-MaxExits, 0):], exit)
	m.note(s, KindExit, !p.asked && !p.restartAsked && (exit.Code != 0 || p.spec.Restart.Policy == Always), exit.String())
	if p.spec.Finish == nil || p.spec.Oneshot || p.pid == 0 {
		m.afterRun(s, false)
		return
	}
	code := exit.Code
	if exit.Signal != 0 {
		code = 256
	}
	m.finish(s, exit.String(), strconv.Itoa(code), strconv.Itoa(int(exit.Signal)))
}

func (m *Machine) finish(s *service, reason string, args ...string) {
	p := &s.process
	p.finishing, p.killed, p.paused, p.draining, p.pid = true, false, false, false, 0
	m.enter(s, Stopping, reason+"; its finish command runs")
	m.spawn(s, slices.Concat(p.spec.Finish.Command, args, p.spec.Finish.More), Ready{}, p.spec.Finish.Timeout)
}

// afterRun decides what follows a run that is over. forbidden is the finish command's veto.
func (m *Machine) afterRun(s *service, forbidden bool) {
	p := s.process
	if (p.asked && p.fault == "") || m.withdrawal(s) != "" || s.renew != "" {
		m.rest(s, Stopped, s.why)
		return
	}
	exit := Exit{Code: 1, Problem: p.fault, At: m.now}
	if s.lastExit != nil && !s.lastExit.At.Before(p.started) {
		exit = *s.lastExit
	}
	restart, outcome := p.spec.Restart, cmp.Or(p.fault, exit.String())
	says := func(code int) bool { return code != 0 && exit.Code == code && p.fault == "" }
	succeeded, unhealthy := exit.Code == 0 && p.fault == "", p.misses > 0 && p.fault != ""
	if p.restartAsked && p.fault == "" && !s.once && !forbidden && !says(restart.GiveUpCode) {
		s.pace, s.failuresInRow, s.why = pace{}, 0, "an operator restarted it"
		m.rest(s, Stopped, s.why)
		return
	}
	if !succeeded || restart.Policy == Always {
		s.failures++
	}
	if p.ranStably(exit.At) {
		s.failuresInRow = 0
	}
	if !says(restart.AgainCode) {
		s.failuresInRow++
	}
	givesUp := restart.GiveUpAfter > 0 && s.failuresInRow >= restart.GiveUpAfter
	switch {
	case s.plan.due && (succeeded || restart.Policy == Never || says(restart.GiveUpCode) || givesUp):
		m.endRun(s, outcome, exit.Code, !succeeded)
	case s.once:
		s.wanted, s.once, s.why = false, false, outcome+", and was to run once"
		m.rest(s, Stopped, s.why)
	case forbidden && succeeded:
		m.rest(s, Done, outcome+", and its finish command forbade a restart")
		s.process.spec = p.spec
	case forbidden:
		m.fail(s, outcome+", and its finish command forbade a restart", exit.Code)
	case says(restart.GiveUpCode):
		m.fail(s, outcome+" (bad configuration); it stays down until it is started", exit.Code)
	case succeeded && restart.Policy != Always:
		m.rest(s, Done, outcome)
		s.process.spec = p.spec
	case restart.Policy == Never && !unhealthy:
		m.fail(s, outcome, exit.Code)
	case givesUp:
		m.fail(s, fmt.Sprintf("%s, which is failure %d in a row (give_up_after); it stays down until it is started", outcome, s.failuresInRow), exit.Code)
	default:
		m.restart(s, outcome, s.pace.after(exit.At.Sub(p.started), says(restart.AgainCode)))
	}
}

func (m *Machine) restart(s *service, outcome string, delay time.Duration) {
	s.why = "restarted after it " + outcome
	if delay == 0 {
		s.restarts++
		m.rest(s, Stopped, s.why)
		m.note(s, KindRestart, false, "restarting at once")
		return
	}
	wait := "restarting in " + delay.Round(100*time.Millisecond).String()
	if s.pace.exits >= loopExits {
		wait = fmt.Sprintf("crash loop (%d exits in a row), %s", s.pace.exits, wait)
	}
	m.rest(s, Backoff, outcome+"; "+wait)
	m.deadlines.set(s, m.now.Add(delay))
	m.note(s, KindRestart, true, wait)
}

func (m *Machine) fail(s *service, reason string, code int) {
	m.rest(s, Failed, reason)
	m.note(s, KindFailed, true, "failed: "+reason)
	if s.spec.Essential {
		m.emit(GiveUp{Name: s.spec.Name, Code: cmp.Or(code, 1)})
	}
}

// rest puts a service in a state that has no process.
func (m *Machine) rest(s *service, state State, reason string) {
	s.process, s.renew = process{}, ""
	m.enter(s, state, reason)
}
