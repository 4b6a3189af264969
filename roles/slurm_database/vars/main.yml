---
__slurm_database_mariadb_folder:
  Debian: /etc/mysql/mariadb.conf.d
  RedHat: /etc/my.cnf.d

# gpufleet's settings for slurmdbd.conf. To change or add a key, set it in slurm_database_settings in the inventory.
# To remove one, set it to null there. StorageLoc, StorageUser and StoragePass have their own variables.
__slurm_database_defaults:
  AuthType: auth/munge
  DbdHost: localhost  # the name that slurmdbd checks itself against; it listens on every address
  SlurmUser: slurm  # only for its place in the file: slurm.conf decides
  LogFile: /var/log/slurm/slurmdbd.log
  PrivateData: jobs  # a command line may hold a token
  StorageType: accounting_storage/mysql
