package spec

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"

	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
)

// Where an agent's scripts expect its skills, caches and credentials.
const (
	profileFiles   = home + "/.hermes"
	skillsTarget   = profileFiles + "/skills"
	cacheTarget    = profileFiles + "/cache"
	externalTarget = profileFiles + "/external_skills"
)

// addAgentFolders mounts skills/ and cache/ even before they exist, so that a first skill needs no
// new container.
func (sp *Spec) addAgentFolders() {
	for _, name := range []string{"skills", "cache"} {
		sp.addAgentFolder(settings.Folder{Source: filepath.Join(sp.site.Home, name), Target: name})
	}
}

// addOptionalFolders comes after the user's mounts and credential files, which win over these.
func (sp *Spec) addOptionalFolders(s settings.Settings) {
	for _, folder := range s.ExternalSkills() {
		if !sp.taken(externalTarget) {
			sp.addAgentFolder(folder)
		}
	}
	if !slices.ContainsFunc(sp.agentMounts, func(m mount.Mount) bool { return m.Target == cacheTarget }) {
		return
	}
	for _, folder := range s.OldCaches() {
		if sp.addAgentFolder(folder) {
			// The engine cannot make a mount point inside a read-only mount.
			sp.Sources = append(sp.Sources, filepath.Join(sp.site.Home, folder.Target))
		}
	}
}

func (sp *Spec) addAgentFolder(folder settings.Folder) (added bool) {
	target := path.Join(profileFiles, folder.Target)
	if sp.site.Paths.Remote || sp.taken(target) {
		return false
	}
	m, exists, err := sp.bindMount(folder.Source, target, true)
	if err != nil {
		sp.warn("%s/ is not in the sandbox: %v", strings.TrimPrefix(folder.Source, sp.site.Home+"/"), err)
		return false
	}
	if !exists {
		resolved, _, _ := sp.site.Resolve(folder.Source) // bindMount has just resolved it.
		sp.Sources = append(sp.Sources, resolved)
	}
	sp.agentMounts = append(sp.agentMounts, m)
	return true
}

// agentMountsLabel has a hash of each of the agent's folders that the shape leaves out. An engine may report a mount's
// source in other words than it was given, so a container is compared by this.
func (sp *Spec) agentMountsLabel() string {
	var hashes []string
	for _, m := range sp.agentMounts {
		if !isInShape(m) {
			hashes = append(hashes, naming.Hash(m.Source, m.Target))
		}
	}
	return strings.Join(hashes, ".")
}

// HasStaleMounts reports whether a container that Matches mounts a folder of the agent's that a new
// one would not. It must not be started again: that folder's path has not been checked for links.
func (sp *Spec) HasStaleMounts(labels map[string]string) bool {
	wanted := sp.agentMountsLabel()
	return labels[LabelShape] != sp.shape(sp.agentMounts) ||
		slices.ContainsFunc(strings.Split(labels[LabelAgentMounts], "."), func(hash string) bool { return !strings.Contains(wanted, hash) })
}
