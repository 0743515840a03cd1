//go:build clients

package clients

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
)

// Each toolchain fetches its pinned libraries once, into a folder that git ignores.
var (
	javaLibraries   = once("mvn", "-B", "-q", "-f", "java", "compile")
	nodeLibraries   = once("npm", "--prefix", "node", "ci", "--no-audit", "--no-fund")
	pythonLibraries = once("python3", "-m", "pip", "install", "--quiet", "--upgrade", "--target", "python/target", "-r", "python/requirements.txt")
	javaExamples    = once("mvn", "-B", "-q", "-f", examples, "compile")
)

func once(command ...string) func() error {
	return sync.OnceValue(func() error {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", command, err, output)
		}
		return nil
	})
}

// java is the command for a program that is over before an optimising compiler would pay.
func java(classpath string, args ...string) []string {
	return append([]string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classpath}, args...)
}

func javaTour(libraries, class string) tour {
	return programTour(javaLibraries, java(filepath.Join("java/target", libraries, "*"), "java/"+class+".java")...)
}

func nodeTour() tour { return programTour(nodeLibraries, "node", "node/tour.js") }

func pythonTour() tour {
	return programTour(pythonLibraries, "env", "PYTHONPATH=python/target", "python3", "python/tour.py")
}

func programTour(prepare func() error, command ...string) tour {
	return func(ctx context.Context, port string, in *os.File, out io.Writer) error {
		if err := prepare(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, command[0], append(command[1:], port, strconv.Itoa(poolSize))...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, &stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%w\n%s", err, &stderr)
		}
		return nil
	}
}
