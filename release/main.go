// Command release does the steps of `make image`, `make push` and `make dist`
// that need more than the Go compiler and Helm.
package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/dayfly-ci/dayfly/release/image"
)

const usage = `usage: release image FOLDER ARCHITECTURE VERSION ARCHIVE
       release push REPOSITORY VERSION ARCHIVE...
       release checksums FILE [FILE...]`

// localName is the chart's default image.repository.
const localName = "localhost/dayfly"

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	switch {
	case len(args) == 5 && args[0] == "image":
		return writeImage(args[1], args[2], args[3], args[4])
	case len(args) >= 4 && args[0] == "push":
		return push(out, args[1], args[2], args[3:])
	case len(args) >= 2 && args[0] == "checksums":
		return checksums(out, args[1:])
	}
	return errors.New(usage)
}

// writeImage writes an archive that docker load, ctr images import and kind load take.
func writeImage(programs, architecture, version, archive string) error {
	// Without a default, the name stays as it is written.
	tag, err := name.NewTag(localName+":"+version, name.WithDefaultRegistry(""))
	if err != nil {
		return err
	}
	built, err := image.Build(programs, architecture, version)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(archive, tag, built)
}

// push sends the archives under one tag, with the logins of docker login.
func push(out io.Writer, repository, version string, archives []string) error {
	tag, err := name.NewTag(repository+":"+version, name.StrictValidation)
	if err != nil || strings.Contains(repository, "://") {
		return fmt.Errorf("%q is not a repository; write REGISTRY/NAME in lower case, without a tag or https://", repository)
	}
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, archive := range archives {
		built, err := tarball.ImageFromPath(archive, nil)
		if err != nil {
			return err
		}
		config, err := built.ConfigFile()
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: built, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("push %s: %w", tag, err)
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "Pushed %s@%s\nInstall with --set image.repository=%s,image.tag=%s\n", tag, digest, repository, version)
	return err
}

// checksums prints what sha256sum --check reads; macOS has no sha256sum.
func checksums(out io.Writer, files []string) error {
	var lines strings.Builder
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		fmt.Fprintf(&lines, "%x  %s\n", sha256.Sum256(content), filepath.Base(file))
	}
	_, err := io.WriteString(out, lines.String())
	return err
}
