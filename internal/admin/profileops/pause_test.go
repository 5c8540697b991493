package profileops

import "testing"

func TestAPauseFollowsARenameAndEndsWithADelete(t *testing.T) {
	f := newFixture(t, map[string]string{"profiles/coder/config.yaml": ""})
	f.must(f.Pause(t.Context(), f.volume.At("coder")))
	renamed, err := f.Rename(t.Context(), "coder", "writer")
	f.must(err)
	if !f.Show(t.Context(), renamed).ProfilePaused || f.volume.Paused("coder") {
		t.Error("the pause did not follow the rename")
	}
	_, err = f.Delete(t.Context(), "writer")
	f.must(err)
	if f.volume.Paused("writer") {
		t.Error("the next profile of that name would be paused")
	}
}
