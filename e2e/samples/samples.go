// Package samples finds real users' values files, which are not ours to
// redistribute and so lie outside the checkout.
package samples

import (
	"path/filepath"
	"testing"

	"github.com/dayfly-ci/dayfly/e2e/tools"
)

// Files lists the samples that match a pattern such as "*.yaml" or
// "legacy/*.yaml". It skips the test if there are none.
func Files(t testing.TB, pattern string) []string {
	t.Helper()
	checkout, err := tools.Root()
	tools.Check(t, err)
	folder := filepath.Join(checkout, "..", "shared", "values")
	files, err := filepath.Glob(filepath.Join(folder, pattern))
	tools.Check(t, err)
	if len(files) == 0 {
		t.Skipf("no sample %s in %s", pattern, folder)
	}
	return files
}
