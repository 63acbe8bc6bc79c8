version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # The folder is grainmesh_api/v1: stubs generated into grainmesh/v1 would clash with the SDK.
    - PACKAGE_DIRECTORY_MATCH
