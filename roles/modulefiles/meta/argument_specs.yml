---
argument_specs:
  main:
    short_description: Find each host's libraries, and publish modulefiles that are verified to work for users
    options:
      modulefiles_library_dir:
        description: The folder that holds NAME/VERSION for each library.
        type: str
        default: /usr/local
      gpufleet_modulefiles_dir:
        description: The folder that gets the modulefiles, as NAME/VERSION. Hosts may share it.
        type: str
        default: /usr/local/modulefiles
      modulefiles_versions:
        description: >-
          The versions to publish, by library, like {cudnn: ["9.2.0"]}. A host that lacks one fails.
          The versions of other libraries are discovered.
        type: dict
        default: {}
      modulefiles_defaults:
        description: >-
          What `module load NAME` loads, by library, like {cudnn: "9.2.0"}.
          Otherwise the default stays as it is, and is the highest version at the first publication.
        type: dict
        default: {}
      modulefiles_install:
        description: Versions to install first, on the hosts where their folder is missing or empty.
        type: list
        elements: dict
        default: []
        options:
          library:
            description: Its name in the catalogue.
            type: str
            required: true
          version:
            description: The folder's name, which must begin with the header's version.
            type: str
            required: true
          source:
            description: >-
              A tar archive or a wheel. A URL is downloaded on the admin's machine.
              A path is looked for on the host, then on the admin's machine.
            type: str
            required: true
          sha256:
            description: The archive's checksum.
            type: str
            required: true
          arch:
            description: Install it only on hosts of this architecture.
            type: str
            choices: [x86_64, aarch64, ppc64le]
      modulefiles_environment:
        description: "Variables of your own that a module sets, by NAME or NAME/VERSION, like {nccl: {NCCL_IB_HCA: mlx5}}."
        type: dict
        default: {}
      modulefiles_paths:
        description: "Folders that a module adds to search paths, like {nccl: {LD_LIBRARY_PATH: /opt/plugin/lib}}."
        type: dict
        default: {}
      modulefiles_requires:
        description: "Other modules that a module loads first, like {cudnn/9.12.0-cuda13: [cuda/13.0]}."
        type: dict
        default: {}
      modulefiles_conflicts:
        description: "Other modules that a module cannot be loaded with, like {nccl: [nvhpc]}."
        type: dict
        default: {}
      modulefiles_retire:
        description: >-
          The versions to retire, like {cudnn/8.9.7: {date: 2027-03-31, successor: "9.2.0"}}.
          An entry's `state` is retiring (the default), hidden or removed.
        type: dict
        default: {}
      modulefiles_readers:
        description: "The group for which a library is verified, if only that group may read it, like {cudnn: ml}."
        type: dict
        default: {}
      modulefiles_maintainers:
        description: The users and groups that may own and change the libraries' files, besides root.
        type: list
        elements: str
        default: []
      modulefiles_cache_command:
        description: A shell command that refreshes the module tool's cache after a change, in place of Lmod's own script.
        type: str
        default: ""
      modulefiles_replace_hand_written:
        description: Replace a hand-written modulefile even though some of its settings are lost. A backup is kept.
        type: bool
        default: false
      modulefiles_catalogue:
        description: A folder on the admin's machine whose NAME.yml and template.tcl add to or replace modulefiles/.
        type: str
        default: ""
      modulefiles_tool:
        description: >-
          The path of `modulecmd` or of Lmod's `libexec/lmod`, if it is in none of the usual places.
          With `none`, files are written unverified.
        type: str
        default: ""
      modulefiles_set_moduleshome:
        description: >-
          Also set MODULESHOME to the library's folder, for scripts that rely on old modulefiles doing so.
          It is the module tool's own variable, and an unload leaves it empty.
        type: bool
        default: false
      modulefiles_prune:
        description: Remove the modulefiles that gpufleet wrote and whose library is gone.
        type: bool
        default: false
      modulefiles_reverify:
        description: Verify every version, even if none of its files has changed.
        type: bool
        default: false
