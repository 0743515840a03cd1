package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// patience bounds every wait. It is long because tests must hold on a loaded machine.
const patience = 60 * time.Second

// Process is a child program with a temporary folder of its own. It can be stopped and started again.
// Launch, Restart and Close must not be called concurrently with other methods.
type Process struct {
	// Dir is the working directory. Close removes it.
	Dir string
	// Command is the program and its arguments. A change takes effect at the next Restart.
	Command []string
	// Env is added to the environment, from which READTHROUGH_ variables are removed.
	Env []string
	// Ready is polled after each start until it returns nil. Nil means ready at once.
	Ready func() error

	cmd       *exec.Cmd
	exited    chan struct{}
	cancelDir func()
}

// NewProcess makes the folder of a process that Launch will start.
func NewProcess() (*Process, error) {
	dir, err := os.MkdirTemp("", "rt-") // short, as the path of a Unix socket is limited to about 100 bytes
	if err != nil {
		return nil, err
	}
	cancel, err := atExit(`sleep 1; rm -rf "$1"`, dir) // the pause lets the process die first
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &Process{Dir: dir, cancelDir: cancel}, nil
}

// Launch starts the command and waits until it is ready. On an error the process is closed.
func (p *Process) Launch(command ...string) error {
	p.Command = command
	err := p.Restart()
	if err != nil {
		p.Close()
	}
	return err
}

// Restart kills the process if it runs, starts it again in the same folder and waits until it is ready.
func (p *Process) Restart() error {
	p.Kill()
	if err := p.spawn(); err != nil {
		return err
	}
	if p.Ready == nil {
		return nil
	}
	deadline := time.Now().Add(patience)
	for {
		err := p.Ready()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s is not ready after %s: %w\n%s", p.Command[0], patience, err, p.Logs())
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended at start (%s):\n%s", p.Command[0], p.cmd.ProcessState, p.Logs())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (p *Process) spawn() error {
	output, err := os.OpenFile(p.Path("output.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()

	cmd := exec.Command(p.Command[0], p.Command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.Dir, output, output
	cmd.Env = append(cleanEnviron(), p.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C reaches the parent alone
	if err := cmd.Start(); err != nil {
		return err
	}
	cancel, err := atExit(`kill -s KILL -- "-$1"`, strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Wait reports the outcome
		cancel()
		close(exited)
	}()
	return nil
}

// Path names a file in the process's folder.
func (p *Process) Path(name string) string { return filepath.Join(p.Dir, name) }

// Pid is the id of the latest start.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Logs is everything written to standard output and error, over all starts.
func (p *Process) Logs() string {
	text, _ := os.ReadFile(p.Path("output.log")) // absent before the first start
	return string(text)
}

// Running reports whether the process has started and not ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// Done is closed when the latest start has ended.
func (p *Process) Done() <-chan struct{} { return p.exited }

// Signal sends a signal, such as SIGSTOP to freeze the process and SIGCONT to thaw it.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Wait waits for the process to end and returns its exit code: -1 if a signal ended it or it had to be killed.
func (p *Process) Wait() int {
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop asks the process to shut down, and returns its exit code.
func (p *Process) Stop() int {
	_ = p.Signal(syscall.SIGTERM) // fails only if it has ended
	_ = p.Signal(syscall.SIGCONT)
	return p.Wait()
}

// Kill ends the process and its children at once, as a crash would.
func (p *Process) Kill() {
	if p.Running() {
		_ = syscall.Kill(-p.Pid(), syscall.SIGKILL) // fails only if it has ended
		<-p.exited
	}
}

// Close kills the process and removes its folder.
func (p *Process) Close() {
	p.Kill()
	if os.RemoveAll(p.Dir) == nil {
		p.cancelDir()
	}
}

// atExit runs a shell script when this process ends, even by SIGKILL, unless it is cancelled first.
// The shell waits on a pipe that only this process can write to, which the kernel closes.
func atExit(script, arg string) (cancel func(), err error) {
	cmd := exec.Command("sh", "-c", "read -r _; "+script, "sh", arg)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() { _ = cmd.Wait() }() // also keeps the pipe from the garbage collector
	return func() { _ = cmd.Process.Kill() }, nil
}

func cleanEnviron() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "READTHROUGH_") })
}
