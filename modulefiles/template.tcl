#%Module1.0

proc ModulesHelp {} {
    puts stderr "@title@ @version@: @description@."
    puts stderr "Installed in @root@"
    puts stderr "Sets: @set_names@"
    puts stderr "Prepends to: @prepend_names@"
}
module-whatis "@title@ @version@: @description@"

conflict @name@

@environment@
