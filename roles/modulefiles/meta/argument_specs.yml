---
argument_specs:
  main:
    short_description: Find each host's libraries, and publish modulefiles that are proven to load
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
          What `module load NAME` loads, by library, like {cudnn: "9.2.0"}. Otherwise it is the highest version.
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
        description: Also load and verify the modulefiles that need no change.
        type: bool
        default: false
